/** Rules LIBRARY SCENARIO VARIANT: each scenario breaks one rule of JNI, unless the variant is "fixed". */
public class Rules {
    static native void keep(Object object, boolean fixed);
    static native int useKept();
    static native int deleted(Object object, boolean fixed);
    static native void onThread(boolean fixed);
    static native void pending(boolean fixed);
    static native void fill(int[] numbers, int count);

    static void refuse() {
        throw new IllegalStateException();
    }

    static void report() {
        System.out.println("reported");
    }

    public static void main(String[] arguments) {
        System.load(arguments[0]);
        boolean fixed = arguments[2].equals("fixed");
        switch (arguments[1]) {
            case "kept" -> {
                keep("text", fixed);
                System.out.println(useKept()); // @access:kept
            }
            case "deleted" -> System.out.println(deleted("text", fixed)); // @access:deleted
            case "thread" -> onThread(fixed);
            case "pending" -> pending(fixed); // @access:pending
            default -> {
                int[] numbers = new int[6];
                fill(numbers, fixed ? 6 : 7); // @access:critical
                System.out.println(numbers[5]);
            }
        }
    }
}
