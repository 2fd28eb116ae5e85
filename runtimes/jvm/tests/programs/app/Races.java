package app;

import static app.Natives.*;

import java.lang.ref.Cleaner;
import java.lang.ref.Reference;
import java.nio.ByteBuffer;

/** Uses memory whose owner is dead, unless the second argument is "fenced". */
public class Races {
    static final Cleaner CLEANER = Cleaner.create();
    static boolean fenced;

    static class Owner {
        final long block = make(32); // @alloc:cleaner @alloc:finalizer

        int first() {
            return peek(block); // @access:cleaner @access:finalizer
        }

        int firstFenced() {
            try {
                return peek(block);
            } finally {
                Reference.reachabilityFence(this);
            }
        }
    }

    static class Finalized extends Owner {
        @Override
        @SuppressWarnings("removal")
        protected void finalize() {
            drop(block); // @free:finalizer
        }
    }

    static Owner cleaned() {
        Owner owner = new Owner();
        long block = owner.block;
        CLEANER.register(owner, () -> drop(block)); // @free:cleaner
        return owner;
    }

    static int use(Owner owner) {
        return fenced ? owner.firstFenced() : owner.first();
    }

    static int deadAfterLoop(int count) {
        ByteBuffer buffer = ByteBuffer.allocateDirect(count); // @alloc:loop
        long address = addressOf(buffer);
        for (int i = 0; i < count; i++) buffer.put((byte) 7);
        if (!fenced) return peek(address); // @access:loop
        int first = peek(address);
        Reference.reachabilityFence(buffer);
        return first;
    }

    static int collectedByChance() throws InterruptedException {
        long block = cleaned().block;
        while (true) {
            System.gc();
            Thread.sleep(10);
            peek(block);
        }
    }

    public static void main(String[] arguments) throws InterruptedException {
        fenced = arguments[1].equals("fenced");
        for (String kind : arguments[0].split(",")) {
            System.out.println(switch (kind) {
                case "cleaner" -> use(cleaned());
                case "finalizer" -> use(new Finalized());
                case "loop" -> deadAfterLoop(16);
                default -> collectedByChance();
            });
        }
    }
}
