// Usage: Faulty SCENARIO bug|fixed
using System;
using System.Collections.Generic;
using System.Runtime.CompilerServices;
using System.Runtime.InteropServices;

static unsafe class Faulty {
    delegate int Visitor(int depth);

    [DllImport("faulty")] static extern IntPtr row_new();
    [DllImport("faulty")] static extern void row_free(IntPtr row);
    [DllImport("faulty")] static extern int row_cell(IntPtr row, int index);
    [DllImport("faulty")] static extern int visit(Visitor callback, int depth);
    [DllImport("faulty")] static extern void remember(Visitor callback);
    [DllImport("faulty")] static extern int recall();
    [DllImport("faulty")] static extern void set_title([MarshalAs(UnmanagedType.LPUTF8Str)] string text);
    [DllImport("faulty")] static extern int title_start();

    sealed class Row {
        readonly IntPtr cells = row_new(); // @alloc:finalizer

        ~Row() { row_free(cells); } // @free:finalizer

        public int First() => row_cell(cells, 0); // @access:finalizer

        public int FirstKeptAlive() {
            int cell = row_cell(cells, 0);
            GC.KeepAlive(this);
            return cell;
        }
    }

    class Page {
        public IntPtr Bytes = Marshal.AllocHGlobal(100); // @alloc:dropped
    }

    sealed class FinalizedPage : Page {
        ~FinalizedPage() { Marshal.FreeHGlobal(Bytes); Console.WriteLine("finalized"); }
    }

    static readonly List<object> kept = new();
    static IntPtr first, second, third, fourth;

    static object Span(bool bug) {
        var bytes = (byte*)NativeMemory.AllocZeroed(64); // @alloc:span
        if (bug)
            NativeMemory.Free(bytes); // @free:span
        kept.Add(bytes[2]); // @access:span
        if (!bug)
            NativeMemory.Free(bytes);
        return kept[0];
    }

    static object Callback(bool bug) {
        IntPtr row = row_new();
        int Visit(int depth) {
            if (depth > 0)
                return visit(Visit, depth - 1) + 1;
            return row_cell(row, bug ? 16 : 15) + 1; // @access:callback
        }
        int result = visit(Visit, 1);
        row_free(row);
        return result;
    }

    [MethodImpl(MethodImplOptions.NoInlining)]
    static void Remember(bool bug) {
        Visitor callback = depth => depth + (bug ? 1 : 2);
        kept.Add(bug ? null : callback);
        remember(callback);
    }

    static object Delegate(bool bug) {
        Remember(bug);
        return recall(); // @access:delegate
    }

    // The marshaller frees its copy of a long string as the call returns.
    static object Marshalled(bool bug) {
        set_title(new string('a', 1000)); // @alloc:marshalled @free:marshalled
        return bug ? title_start() : 0; // @access:marshalled
    }

    static object Null(bool bug) {
        if (bug)
            return row_cell(IntPtr.Zero, 0); // @access:null
        try {
            return ((Page)kept.Find(it => false)).Bytes;
        } catch (NullReferenceException error) {
            return error.Message;
        }
    }

    // Without the bug, statics, live objects and objects that await their finalizers hold the blocks to the end.
    static object Leak(bool bug) {
        IntPtr Copy() => Marshal.StringToHGlobalAnsi("berth"); // @alloc:leak
        for (int count = bug ? 200 : 1; count > 0; count--)
            (first, second, third, fourth) = (Copy(), Copy(), Copy(), Copy());
        for (int count = 0; count < 50; count++) {
            kept.Add(new[] { row_new() });
            GC.KeepAlive(new FinalizedPage());
        }
        return kept.Count;
    }

    static object Dropped(bool bug) {
        for (int count = 0; count < 100; count++)
            kept.Add(new Page());
        if (bug)
            kept.Clear();
        return kept.Count;
    }

    static void Main(string[] args) {
        bool bug = args[1] == "bug";
        Console.WriteLine(args[0] switch {
            "finalizer" => bug ? new Row().First() : new Row().FirstKeptAlive(),
            "span" => Span(bug),
            "callback" => Callback(bug),
            "delegate" => Delegate(bug),
            "marshalled" => Marshalled(bug),
            "null" => Null(bug),
            "leak" => Leak(bug),
            "dropped" => Dropped(bug),
            "environment" => Environment.GetEnvironmentVariable("CORECLR_PROFILER") ?? "unset",
            _ => throw new ArgumentException(args[0]),
        });
    }
}
