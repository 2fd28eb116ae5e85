package shop;

import java.lang.reflect.Field;
import sun.misc.Unsafe;

public class Till implements AutoCloseable {
    private final Unsafe unsafe;
    private final long total;

    public Till(long opening) throws ReflectiveOperationException {
        Field field = Unsafe.class.getDeclaredField("theUnsafe");
        field.setAccessible(true);
        unsafe = (Unsafe) field.get(null);
        total = unsafe.allocateMemory(8); // @alloc
        unsafe.putLong(total, opening);
    }

    public long total() {
        return unsafe.getLong(total); // @access
    }

    @Override
    public void close() {
        unsafe.freeMemory(total); // @free
    }
}
