import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import java.nio.IntBuffer;
import java.util.stream.IntStream;
import org.apache.arrow.memory.RootAllocator;
import org.apache.arrow.vector.VarCharVector;
import org.lwjgl.system.MemoryUtil;

/** Grows and releases buffers of Netty, of Arrow on Netty, and of LWJGL on jemalloc, from several threads. */
public class Buffers {
    static long round(int number) {
        ByteBuf message = ByteBufAllocator.DEFAULT.directBuffer(8);
        IntBuffer numbers = MemoryUtil.memRealloc(MemoryUtil.memCallocInt(4), number + 1);
        try (var allocator = new RootAllocator(); var texts = new VarCharVector("texts", allocator)) {
            for (int row = 0; row <= number; row++) {
                message.writeInt(row);
                numbers.put(row, message.readInt());
                texts.setSafe(row, Integer.toString(numbers.get(row)).getBytes());
            }
            return texts.get(number).length;
        } finally {
            message.release();
            MemoryUtil.memFree(numbers);
        }
    }

    public static void main(String[] arguments) {
        System.out.println(IntStream.range(0, 2000).parallel().mapToLong(Buffers::round).sum());
    }
}
