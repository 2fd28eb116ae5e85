import com.sun.jna.*;
import com.sun.jna.ptr.*;

/** Each case makes a call whose declaration is wrong, or right if `fixed` is set. */
public class WithJna {
    @Structure.FieldOrder({"takenAt", "station", "depth"})
    public static class Sounding extends Structure { public long takenAt; public int station; public float depth; }

    @Structure.FieldOrder({"takenAt"})
    public static class OldSounding extends Structure { public long takenAt; }

    public interface Depth extends Callback { double invoke(double place); }

    public interface OldDepth extends Callback { float invoke(float place); }

    public interface Right extends Library {
        double to_metres(double fathoms, int places);
        long archive_size(int years);
        void count_stations(LongByReference count);
        void fill_in(Structure it);
        double sum_over(Callback depth, int steps);
    }

    public interface Wrong extends Library {
        int archive_size(int years);
        void count_stations(IntByReference count);
    }

    static class Direct {
        static native double to_metres(float fathoms, int places);
    }

    static void run(String name, String path, boolean fixed) {
        Right right = Native.load(path, Right.class);
        Wrong wrong = Native.load(path, Wrong.class);
        Native.register(Direct.class, path);
        switch (name) {
            case "argument" -> {
                if (fixed) System.out.println(right.to_metres(2, 1));
                else System.out.println(Direct.to_metres(2, 1)); // @access:argument
            }
            case "result" -> {
                wrong.archive_size(5);
                if (fixed) System.out.println(right.archive_size(5));
                else System.out.println(wrong.archive_size(5)); // @access:result
            }
            case "output" -> {
                if (fixed) right.count_stations(new LongByReference());
                else wrong.count_stations(new IntByReference()); // @access:output
            }
            case "short" -> right.fill_in(fixed ? new Sounding() : new OldSounding()); // @access:short
            case "callback" -> {
                Callback depth = fixed ? (Depth) place -> place * 2 : (OldDepth) place -> place * 2;
                System.out.println(right.sum_over(depth, 4)); // @access:callback
            }
        }
    }

    public static void main(String[] arguments) {
        for (int index = 2; index < arguments.length; index++)
            run(arguments[index], arguments[0], arguments[1].equals("fixed"));
    }
}
