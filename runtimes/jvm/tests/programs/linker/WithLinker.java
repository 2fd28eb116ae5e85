import static java.lang.foreign.ValueLayout.*;

import java.lang.foreign.*;
import java.lang.invoke.*;

/** Each case makes a call whose declaration is wrong, or right if `fixed` is set. */
public class WithLinker {
    static final Linker LINKER = Linker.nativeLinker();
    static SymbolLookup library;

    static MethodHandle handle(String name, MemoryLayout result, MemoryLayout... parameters) {
        return LINKER.downcallHandle(library.find(name).get(), FunctionDescriptor.of(result, parameters));
    }

    static void run(String name, boolean fixed) throws Throwable {
        ValueLayout real = fixed ? JAVA_DOUBLE : JAVA_FLOAT;
        switch (name) {
            case "argument" -> {
                MethodHandle toMetres = handle("to_metres", JAVA_DOUBLE, real, JAVA_INT);
                System.out.println(toMetres.invoke(2f, 1)); // @access:argument
            }
            case "result" -> {
                MethodHandle archiveSize = handle("archive_size", fixed ? JAVA_LONG : JAVA_INT, JAVA_INT);
                long size = (long) archiveSize.invoke(5); // @access:result
                System.out.println(size);
            }
            case "by_value" -> {
                MemoryLayout point = MemoryLayout.structLayout(real.withName("east"), real.withName("north"));
                MethodHandle product = handle("product_of", JAVA_DOUBLE, point);
                System.out.println(product.invoke(Arena.ofAuto().allocate(point))); // @access:by_value
            }
            case "callback" -> {
                MethodHandle depth = MethodHandles.identity(real.carrier());
                MemorySegment stub = LINKER.upcallStub(depth, FunctionDescriptor.of(real, real), Arena.global());
                MethodHandle sum = handle("sum_over", JAVA_DOUBLE, ADDRESS, JAVA_INT);
                System.out.println(sum.invoke(stub, 4)); // @access:callback
            }
        }
    }

    public static void main(String[] arguments) throws Throwable {
        library = SymbolLookup.libraryLookup(arguments[0], Arena.global());
        // A declaration that is never called harms nobody.
        handle("halve", JAVA_INT, JAVA_INT);
        for (int index = 2; index < arguments.length; index++)
            run(arguments[index], arguments[1].equals("fixed"));
    }
}
