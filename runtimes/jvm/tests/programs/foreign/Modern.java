package foreign;

import static java.lang.foreign.ValueLayout.*;

import app.Bugs;
import java.lang.foreign.*;
import java.lang.invoke.MethodHandle;
import java.lang.ref.Reference;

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
