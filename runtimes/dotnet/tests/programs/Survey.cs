// Usage: Survey LIBRARY bug|fixed SCENARIO...
#pragma warning disable CS0649 // C sets the fields.
using System;
using System.Runtime.InteropServices;

static class Wrong {
    public struct Sounding { public int TakenAt, Station; public float Depth; }

    [DllImport("survey")] public static extern double to_metres(float fathoms, int places);
    [DllImport("survey")] public static extern int archive_size(int years);
    [DllImport("survey")] public static extern double deepest(float[] depths, nuint count);
    [DllImport("survey")] public static extern void count_stations(out uint count);
    [DllImport("survey")] public static extern void fill_in(out Sounding it);
}

static unsafe class Survey {
    enum Years { Two = 2 }
    struct Point { public double East { get; set; } public double North { get; set; } }
    struct Bounds { public Point Low, High; }
    struct Sounding { public long TakenAt; public int Station; public float Depth; }
    struct Chart { public int Soundings; public fixed byte Name[28]; }
    delegate double DepthAt(double step);

    [DllImport("survey")] static extern double to_metres(double fathoms, bool places);
    [DllImport("survey")] static extern long archive_size(Years years);
    [DllImport("survey")] static extern double deepest(double[] depths, nuint count);
    [DllImport("survey")] static extern void count_stations(out nuint count);
    [DllImport("survey")] static extern void fill_in(out Sounding it);
    [DllImport("survey")] static extern double product_of(Point it);
    [DllImport("survey")] static extern Bounds bounds_around(double radius);
    [DllImport("survey")] static extern double sum_over(DepthAt depth, int steps);
    [DllImport("survey")] static extern Chart* chart_new();
    [DllImport("survey")] static extern int chart_add(HandleRef chart);
    [DllImport("survey")] static extern void chart_free(IntPtr chart);

    // Both declarations of each function are called from one method, as they are for several systems.
    static void Run(string scenario, bool bug) {
        long[] room = new long[4];
        switch (scenario) {
        case "argument" when bug:
            Console.WriteLine(Wrong.to_metres(2, 1)); // @access:argument
            break;
        case "argument":
            Console.WriteLine(to_metres(2, true));
            break;
        case "result" when bug:
            Console.WriteLine(Wrong.archive_size(2)); // @access:result
            break;
        case "result":
            Console.WriteLine(archive_size(Years.Two));
            break;
        case "array" when bug:
            Console.WriteLine(Wrong.deepest(new float[4], 2)); // @access:array
            break;
        case "array":
            Console.WriteLine(deepest([1, 5], 2));
            break;
        case "out" when bug:
            fixed (long* count = room)
                Wrong.count_stations(out *(uint*)count); // @access:out
            break;
        case "out":
            count_stations(out nuint stations);
            Console.WriteLine(stations);
            break;
        case "structure" when bug:
            fixed (long* place = room)
                Wrong.fill_in(out *(Wrong.Sounding*)place); // @access:structure
            break;
        case "structure":
            fill_in(out Sounding sounding);
            Console.WriteLine(sounding.Depth);
            break;
        default:
            Chart* chart = chart_new();
            Console.WriteLine(product_of(bounds_around(2).Low) + sum_over(Math.Sqrt, 5));
            Console.WriteLine(chart_add(new HandleRef(null, (IntPtr)chart)) + chart->Soundings);
            chart_free((IntPtr)chart);
            break;
        }
    }

    static void Main(string[] args) {
        NativeLibrary.SetDllImportResolver(typeof(Survey).Assembly, (_, _, _) => NativeLibrary.Load(args[0]));
        foreach (string scenario in args[2..])
            Run(scenario, args[1] == "bug");
    }
}
