package foreign;

import static java.lang.foreign.ValueLayout.*;

import app.Bugs;
import app.Natives;
import java.lang.foreign.*;
import java.lang.invoke.MethodHandle;
import java.lang.ref.Reference;
import java.nio.charset.Charset;
import java.util.List;

/** What the oldest JDK lacks. */
public class Modern {
    static final Linker LINKER = Linker.nativeLinker();
    static final MethodHandle MEMSET = function("memset", FunctionDescriptor.ofVoid(JAVA_LONG, JAVA_INT, JAVA_LONG));

    static MethodHandle function(String name, FunctionDescriptor type) {
        return LINKER.downcallHandle(LINKER.defaultLookup().find(name).orElseThrow(), type);
    }

    static void overflow() throws Throwable {
        try (Arena arena = Arena.ofConfined()) {
            MemorySegment segment = arena.allocate(20); // @alloc:overflow
            MEMSET.invokeExact(segment.address(), 1, 21L); // @access:overflow
        }
    }

    static void automatic() throws Throwable {
        MemorySegment segment = Arena.ofAuto().allocate(20); // @alloc:automatic
        MEMSET.invokeExact(segment.address(), 1, 20L); // @access:automatic
    }

    static void correct() throws Throwable {
        MemorySegment segment = Arena.ofAuto().allocate(21);
        MEMSET.invokeExact(segment.address(), 1, 20L);
        Reference.reachabilityFence(segment);
        for (int i = 0; i < 10; i++) Arena.global().allocate(5);
        MethodHandle length = function("strlen", FunctionDescriptor.of(JAVA_LONG, ADDRESS));
        System.out.println((long) length.invokeExact(segment));
    }

    /** Every length, so that each string ends at every distance from a guard page. Its size is made up, as from C. */
    static void strings() {
        for (String name : List.of("UTF-8", "UTF-16LE", "UTF-32LE")) {
            Charset charset = Charset.forName(name);
            for (int length = 1; length < 18; length++) {
                try (Arena arena = Arena.ofConfined()) {
                    MemorySegment text = arena.allocateFrom("x".repeat(length), charset).reinterpret(Long.MAX_VALUE);
                    System.out.println(text.getString("x".getBytes(charset).length, charset));
                }
            }
        }
    }

    static void unterminated() {
        MemorySegment text = Arena.global().allocate(16).fill((byte) 'x'); // @alloc:unterminated
        text.reinterpret(Long.MAX_VALUE).getString(0); // @access:unterminated
    }

    static void readInPadding() {
        Natives.peek(Natives.make(21) + 21); // @access:padding
    }

    static void handleOnVirtualThread() throws InterruptedException {
        Thread.startVirtualThread(() -> Natives.drop(Natives.make(8))).join();
        System.out.println("done");
    }

    static void afterYield() {
        Thread.yield();
        Bugs.handle(); // @access:peek
    }

    static void virtual() throws InterruptedException {
        Thread.startVirtualThread(() -> {
            afterYield(); // @access:peek
        }).join();
    }

    public static void main(String[] arguments) throws Exception {
        Modern.class.getDeclaredMethod(arguments[0]).invoke(null);
    }
}
