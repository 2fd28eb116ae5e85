package app;

import static app.Natives.*;

/** Serves so many requests, each of which reads a block after its free. */
public class Serving {
    static void serve() {
        long block = make(64); // @alloc
        drop(block); // @free
        peek(block); // @access
    }

    public static void main(String[] arguments) {
        int thrown = 0;
        for (int request = 0; request < Integer.parseInt(arguments[0]); request++) {
            try {
                serve();
            } catch (RuntimeException error) {
                if (error.getMessage().startsWith("error[use-after-free]")) thrown++;
            }
        }
        System.out.println(thrown + " thrown");
    }
}
