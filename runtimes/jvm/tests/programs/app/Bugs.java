package app;

import static app.Natives.*;

import java.nio.ByteBuffer;

/** Runs the method that the first argument names. */
public class Bugs {
    public static void main(String[] arguments) throws Exception {
        Bugs.class.getDeclaredMethod(arguments[0]).invoke(null);
    }

    static long freed() {
        long block = make(64); // @alloc:peek
        drop(block); // @free:peek
        return block;
    }

    public static void handle() {
        peek(freed()); // @access:peek
    }

    static void worker() {
        peekOnWorker(freed()); // @access:worker
    }

    static void callback() {
        callBack(Bugs::handle);
    }

    static long read(long address) {
        return sum(address); // @access:compiled
    }

    static long sum(long address) {
        long sum = 0;
        for (int i = 0; i < 8; i++) sum += UNSAFE.getLong(address + 8 * i); // @access:compiled
        return sum;
    }

    static void compiled() {
        long live = UNSAFE.allocateMemory(64), stale = UNSAFE.allocateMemory(64); // @alloc:compiled
        UNSAFE.freeMemory(stale); // @free:compiled
        long total = 0;
        for (int i = 0; i <= 100_000; i++) total += read(i < 100_000 ? live : stale); // @access:compiled
        System.out.println(total);
    }

    static void copy(long from, long to) {
        UNSAFE.copyMemory(from, to, 256); // @access:copy
    }

    static void copyStub() {
        long from = UNSAFE.allocateMemory(256), to = UNSAFE.allocateMemory(256), stale = freed();
        for (int i = 0; i <= 100_000; i++) copy(i < 100_000 ? from : stale, to); // @access:copy
    }

    static void oneByteOver() {
        ByteBuffer buffer = ByteBuffer.allocateDirect(21); // @alloc:buffer
        fill(buffer, 22); // @access:buffer
    }

    static void freeTwice() {
        long block = UNSAFE.allocateMemory(8); // @alloc:twice
        UNSAFE.freeMemory(block); // @free:twice
        UNSAFE.freeMemory(block); // @access:twice
    }

    static void elements() {
        readReleased(new int[4]); // @access:elements
    }

    static void crash() {
        peek(0); // @access:crash
    }

    static void string() {
        for (int i = 0; i < 50; i++) measure("text", false); // @alloc:string
    }

    record Handle(long address) {}

    static void droppedHandles() {
        for (int i = 0; i < 50; i++) peek(new Handle(make(24)).address()); // @alloc:dropped
    }
}
