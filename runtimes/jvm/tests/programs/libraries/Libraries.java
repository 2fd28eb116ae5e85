package libraries;

import com.github.luben.zstd.Zstd;
import com.sun.jna.*;
import java.sql.*;
import java.util.Arrays;

public class Libraries {
    public interface C extends Library {
        void memset(long address, int value, long count);
    }

    static void jna() {
        C c = Native.load("c", C.class);
        Memory memory = new Memory(40); // @alloc
        c.memset(Pointer.nativeValue(memory), 0, 40); // @access
    }

    static void correct() throws SQLException {
        try (Connection database = DriverManager.getConnection("jdbc:sqlite::memory:")) {
            database.createStatement().execute("create table t (n integer, packed blob)");
            PreparedStatement insert = database.prepareStatement("insert into t values (?, ?)");
            for (int row = 0; row < 300; row++) {
                insert.setInt(1, row);
                insert.setBytes(2, Zstd.compress(("row " + row).repeat(row + 1).getBytes()));
                insert.execute();
            }
            int hash = 0;
            for (ResultSet rows = database.createStatement().executeQuery("select packed from t"); rows.next(); ) {
                hash = 31 * hash + Arrays.hashCode(Zstd.decompress(rows.getBytes(1), 4000));
            }
            System.out.println(hash);
        }
    }

    public static void main(String[] arguments) throws Exception {
        Libraries.class.getDeclaredMethod(arguments[0]).invoke(null);
    }
}
