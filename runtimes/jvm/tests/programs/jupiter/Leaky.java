package jupiter;

import static app.Natives.*;

import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.SynchronousQueue;
import org.junit.jupiter.api.*;

/** What tests leave behind. */
@TestMethodOrder(MethodOrderer.MethodName.class)
public class Leaky {
    static final List<Long> KEPT = new ArrayList<>();
    static final SynchronousQueue<Long> PASSED = new SynchronousQueue<>();

    static void fill(List<Long> handles) {
        for (int i = 0; i < 50; i++) handles.add(make(40));
    }

    @Test
    void a_loses() {
        List<Long> handles = new ArrayList<>();
        for (int i = 0; i < 50; i++) handles.add(make(32));
    }

    @Test
    void b_keeps() { fill(KEPT); }

    @Test
    void c_leavesThreadsBusy() {
        for (int i = 0; i < 4; i++) {
            long first = make(16);
            Thread thread = new Thread(() -> {
                try {
                    PASSED.put(first);
                    while (true) PASSED.put(PASSED.take());
                } catch (InterruptedException never) {
                }
            });
            thread.setDaemon(true);
            thread.start();
        }
    }

    @Test
    void d_losesWhatWasKept() { KEPT.clear(); }

    @Test
    void e_failsBeforeItsCleanUp() {
        List<Long> handles = new ArrayList<>();
        for (int i = 0; i < 50; i++) handles.add(make(48));
        Assertions.fail("its own reason");
    }

    @Test
    void f_writesInPadding() {
        KEPT.add(make(21));
        UNSAFE.putByte(KEPT.get(0) + 21, (byte) 1);
    }

    @Test
    void g_follows() {}
}
