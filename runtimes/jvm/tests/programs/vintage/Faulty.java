package vintage;

import static app.Natives.*;
import static org.junit.Assert.fail;
import static org.junit.Assume.assumeTrue;

import org.junit.*;
import org.junit.runner.Description;
import org.junit.runner.RunWith;
import org.junit.runner.notification.RunNotifier;
import org.junit.runners.Parameterized;

/** Every way to end a test. With -Dbugs, those whose names start with "bad" have a memory error too. */
public class Faulty {
    static final boolean BUGS = Boolean.getBoolean("bugs");

    static void use(boolean isBad) {
        long handle = make(24); // @alloc
        if (isBad && BUGS) drop(handle); // @free
        peek(handle); // @access
        if (!(isBad && BUGS)) drop(handle);
    }

    @Test public void good() { use(false); }
    @Test public void goodButFails() { fail("its own reason"); }
    @Test public void goodButAborts() { assumeTrue(false); }
    @Test @Ignore public void goodButDisabled() { use(true); }
    @Test(timeout = 20) public void goodButTimesOut() throws Exception { Thread.sleep(60_000); }
    @Test public void goodButAbandonsATest() { new RunNotifier().fireTestStarted(Description.createSuiteDescription("stray")); }
    @Test public void badPlain() { use(true); }
    @Test public void badAndFails() { use(true); fail("its own reason"); }
    @Test public void badAndAborts() { use(true); assumeTrue(false); }
    @Test(timeout = 60_000) public void badOnAnotherThread() { use(true); }

    @Test(expected = Throwable.class)
    public void badAndExpectsAnything() {
        use(true);
        throw new IllegalStateException();
    }

    @RunWith(Parameterized.class)
    public static class Many {
        @Parameterized.Parameter public int number;
        @Parameterized.Parameters public static Object[] numbers() { return new Object[] {0, 1, 2}; }
        @Test public void secondOfThree() { use(number == 1); }
    }

    public static class SetUp {
        @BeforeClass public static void prepare() { use(true); }
        @Test public void goodAfterSetUp() {}
    }

    public static class Old extends junit.framework.TestCase {
        public void testBad() { use(true); }
        public void testGood() { use(false); }
    }
}
