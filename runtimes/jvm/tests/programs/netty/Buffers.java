package netty;

import io.netty.buffer.ByteBuf;
import io.netty.buffer.ByteBufAllocator;
import io.netty.buffer.PooledByteBufAllocator;
import java.nio.ByteBuffer;

public class Buffers {
    public static void main(String[] arguments) {
        ByteBufAllocator allocator = arguments[0].equals("pooled") ? PooledByteBufAllocator.DEFAULT : ByteBufAllocator.DEFAULT;
        long total = 0;
        for (int number = 0; number < 20; number++) {
            ByteBuf message = allocator.directBuffer(64).writeLong(number); // @alloc:stale @alloc:lost
            ByteBuffer view = message.nioBuffer();
            total += view.getLong(0);
            if (!arguments[0].equals("lost")) message.release(); // @free:stale
            if (arguments[0].equals("stale")) total += view.getLong(0); // @access:stale
        }
        System.out.println(total);
    }
}
