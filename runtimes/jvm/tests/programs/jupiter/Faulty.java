package jupiter;

import static app.Natives.*;
import static org.junit.jupiter.api.Assertions.*;
import static org.junit.jupiter.api.Assumptions.assumeTrue;

import java.time.Duration;
import java.util.stream.Stream;
import org.junit.jupiter.api.*;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Every way to end a test. With -Dbugs, those whose names start with "bad" have a memory error too. */
public class Faulty {
    static final boolean BUGS = Boolean.getBoolean("bugs");

    static void use(boolean isBad) {
        long handle = make(24); // @alloc
        if (isBad && BUGS) drop(handle); // @free
        peek(handle); // @access
        if (!(isBad && BUGS)) drop(handle);
    }

    @Test void good() { use(false); }
    @Test void goodButFails() { fail("its own reason"); }
    @Test void goodButAborts() { assumeTrue(false); }
    @Test @Disabled void goodButDisabled() { use(true); }
    @Test void badPlain() { use(true); }
    @Test void badAndFails() { use(true); fail("its own reason"); }
    @Test void badAndAborts() { use(true); assumeTrue(false); }

    @Test
    void badAndExpectsAnything() {
        assertThrows(Throwable.class, () -> {
            use(true);
            throw new IllegalStateException();
        });
    }

    @Test
    void badOnAnotherThread() {
        assertTimeoutPreemptively(Duration.ofMinutes(1), () -> use(true));
    }

    @Test
    void goodButTimesOut() {
        assertTimeoutPreemptively(Duration.ofMillis(20), () -> Thread.sleep(60_000));
    }

    @ParameterizedTest
    @ValueSource(ints = {1, 2, 3})
    void secondOfThree(int number) { use(number == 2); }

    @TestFactory
    Stream<DynamicTest> firstOfTwo() {
        return Stream.of(true, false).map(isBad -> DynamicTest.dynamicTest(isBad ? "badDynamic" : "goodDynamic", () -> use(isBad)));
    }

    @Nested
    class Inner {
        @Test void badNested() { use(true); }
        @Test void goodNested() { use(false); }
    }
}
