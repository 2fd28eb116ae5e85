package app;

import java.lang.reflect.Field;
import java.nio.ByteBuffer;
import sun.misc.Unsafe;

public final class Natives {
    public static final Unsafe UNSAFE;

    static {
        System.load(System.getProperty("natives"));
        try {
            Field field = Unsafe.class.getDeclaredField("theUnsafe");
            field.setAccessible(true);
            UNSAFE = (Unsafe) field.get(null);
        } catch (ReflectiveOperationException error) {
            throw new AssertionError(error);
        }
    }

    public static native long make(int size);
    public static native int peek(long address);
    public static native void drop(long address);
    static native int peekOnWorker(long address);
    static native void callBack(Runnable action);
    static native long addressOf(ByteBuffer buffer);
    static native void fill(ByteBuffer buffer, int count);
    static native int measure(String text, boolean release);
    static native int readReleased(int[] numbers);
    static native int negate(int[] numbers, int mode, boolean thenThrow);
    static native double mix(int a, double b, long c, float d, int e, int f, int g, double h, int i);
}
