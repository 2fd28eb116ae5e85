package app;

import static app.Natives.UNSAFE;
import static app.Natives.make;

import java.util.ArrayList;
import java.util.List;

public class Hoarding {
    static final List<Hoarding> KEPT = new ArrayList<>();

    final long handle = make(8);

    public static void main(String[] arguments) throws InterruptedException {
        for (int number = 0; number < 2500; number++) {
            Hoarding batch = new Hoarding();
            UNSAFE.putLong(batch.handle, make(10_000)); // @alloc
            KEPT.add(batch);
            Thread.sleep(1);
        }
    }
}
