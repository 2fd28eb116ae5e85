package app;

public class Pinning {
    static final long[] HELD = new long[100];

    static native long pin(Object object);

    public static void main(String[] arguments) {
        System.load(System.getProperty("natives"));
        for (int number = 0; number < HELD.length; number++) {
            long reference = pin(new Object()); // @alloc:pin
            if (arguments[0].equals("hold")) HELD[number] = reference;
        }
        System.out.println("done");
    }
}
