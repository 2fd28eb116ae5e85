import sun.misc.Unsafe;

/** Prints whether a word that was never set is zero. */
public class Unset {
    public static void main(String[] arguments) throws Exception {
        var field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        var unsafe = (Unsafe) field.get(null);
        long address = unsafe.allocateMemory(40); // @alloc
        System.out.println(unsafe.getLong(address + 24) == 0);
        unsafe.freeMemory(address);
    }
}
