package app;

import static app.Natives.*;

import java.lang.management.ManagementFactory;
import java.lang.ref.Cleaner;
import java.nio.ByteBuffer;
import java.util.Arrays;
import java.util.concurrent.ConcurrentLinkedQueue;

/** Things that a checker could disturb, or take for bugs. */
public class Correct {
    static final long IN_STATIC = make(8);
    static final long[] IN_ARRAY = {make(8), UNSAFE.allocateMemory(8)};
    static final Object BOXED = make(8);
    static final ByteBuffer IN_BYTES = ByteBuffer.allocate(16).put((byte) 0).putLong(make(8));
    static final ByteBuffer IN_DIRECT_BUFFER = ByteBuffer.allocateDirect(8);
    static final Object LOCK = new Object();

    static int recurse(int depth) {
        return recurse(depth + 1) + 1;
    }

    static void signals() {
        int caught = 0;
        for (int i = 0; i < 50_000; i++) {
            try {
                caught += (i % 1000 == 999 ? null : "").length();
            } catch (NullPointerException expected) {
                caught++;
            }
        }
        try {
            recurse(0);
        } catch (StackOverflowError expected) {
            System.out.println(caught + " null pointers and an overflow");
        }
    }

    static void borrowing() {
        for (int mode = 0; mode < 3; mode++) {
            int[] numbers = {1, 2, 3};
            System.out.println(negate(numbers, mode, false) + " " + negate(new int[0], mode, false));
            try {
                System.out.println(Arrays.toString(numbers));
                negate(numbers, mode, true);
            } catch (IllegalStateException expected) {
                System.out.println(expected.getMessage() + Arrays.toString(numbers));
            }
        }
        System.out.println(measure("na\u00efve \ud800", true) + " " + mix(1, 2.5, 3, 4.5f, 5, 6, 7, 8.5, 9));
    }

    /** Shapes of bytecode in which a careless rewrite would clear the wrong local or break a jump. */
    static String shapes(Object first, long wide, String[] rest, int choice) {
        StringBuilder text = new StringBuilder(choice > 0 ? first.toString() : rest[0]);
        {
            String reused = "reference";
            text.append(reused);
        }
        long reused = wide * 2;
        String onlyInHandler = "handler";
        for (int round = 0; round < 4; round++) {
            String inSwitch = "s" + round;
            try {
                switch (round + choice) {
                    case 0: continue;
                    case 1: text.append(inSwitch);
                    case 2: text.append(new String(round > 1 ? inSwitch : "\udc00").hashCode()); break;
                    case 3: throw new IllegalStateException();
                    default: text.append(switch (inSwitch) { case "s3" -> reused; default -> 0; });
                }
            } catch (IllegalStateException error) {
                text.append(onlyInHandler).append(error.getStackTrace()[0].getLineNumber());
            } finally {
                synchronized (text) {
                    text.append('.');
                }
            }
        }
        return text.toString();
    }

    static void cleanerThatNeedsOurLock() {
        synchronized (LOCK) {
            Cleaner.create().register(new Object(), () -> {
                synchronized (LOCK) {
                    peek(IN_STATIC);
                }
            });
            Thread.currentThread().interrupt();
            System.out.println(peek(IN_STATIC) + " " + Thread.interrupted());
        }
    }

    static void busyAtExit() {
        var handles = new ConcurrentLinkedQueue<Long>();
        Thread daemon = new Thread(() -> {
            while (true) {
                handles.add(make(8));
                if (handles.size() > 100) drop(handles.poll());
            }
        });
        daemon.setDaemon(true);
        daemon.start();
        while (handles.size() < 100) Thread.onSpinWait();
    }

    public static void main(String[] arguments) {
        UNSAFE.putLong(addressOf(IN_DIRECT_BUFFER), make(8));
        if (arguments.length > 0) busyAtExit();
        signals();
        borrowing();
        System.out.println(shapes("a", 3, new String[] {"b"}, 0) + shapes("a", 3, null, 1));
        cleanerThatNeedsOurLock();
        drop(UNSAFE.reallocateMemory(UNSAFE.allocateMemory(3), 5));
        System.out.println(ManagementFactory.getRuntimeMXBean().getInputArguments());
        long inLocal = make(8);
        System.exit(peek(inLocal));
    }
}
