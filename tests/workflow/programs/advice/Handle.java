/** Holds native memory, and is never closed. */
public class Handle {
    private static native void open();

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        for (int i = 0; i < 10; i++) open();
    }
}
