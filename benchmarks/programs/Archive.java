import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.util.Map;
import java.util.Random;
import java.util.TreeMap;
import java.util.zip.GZIPInputStream;
import java.util.zip.GZIPOutputStream;

/** Packs and unpacks messages with the JDK's native zlib, and counts their words on the Java heap. */
public class Archive {
    public static void main(String[] args) throws IOException {
        Random random = new Random(1);
        Map<String, Integer> counts = new TreeMap<>();
        for (int left = Integer.parseInt(args[0]); left > 0; left--) {
            var packed = new ByteArrayOutputStream();
            try (var output = new GZIPOutputStream(packed)) {
                var words = random.ints(300, 0, 5000).mapToObj(n -> Integer.toString(n, 36)).toList();
                output.write(String.join(" ", words).getBytes());
            }
            try (var input = new GZIPInputStream(new ByteArrayInputStream(packed.toByteArray()))) {
                for (String word : new String(input.readAllBytes()).split(" ")) counts.merge(word, 1, Integer::sum);
            }
        }
        System.out.println(counts.hashCode());
    }
}
