// Threads call the C library and are called back, while exceptions, finalizers and the collector are at work.
using System;
using System.Collections.Concurrent;
using System.IO;
using System.IO.Compression;
using System.Linq;
using System.Runtime.InteropServices;
using System.Text.Json;
using System.Text.RegularExpressions;
using System.Threading;
using System.Threading.Tasks;

static class Workers {
    const string C = "libc.so.6";

    delegate int Comparison(IntPtr left, IntPtr right);
    delegate IntPtr Start(IntPtr argument);

    struct Quotient { public long Quot, Rem; }

    [DllImport(C)] static extern void qsort(IntPtr items, nuint count, nuint size, Comparison compare);
    [DllImport(C)] static extern string strdup(string text);
    [DllImport(C)] static extern Buffer calloc(nuint count, nuint size);
    [DllImport(C)] static extern IntPtr memset(Buffer buffer, int value, nuint size);
    [DllImport(C)] static extern void free(IntPtr block);
    [DllImport(C)] static extern Quotient ldiv(long number, long divisor);
    [DllImport(C, SetLastError = true)] static extern int access(string path, int mode);
    [DllImport(C)] static extern int pthread_create(out nuint thread, IntPtr attributes, Start start, IntPtr argument);
    [DllImport(C)] static extern int pthread_join(nuint thread, out IntPtr result);

    sealed class Buffer() : SafeHandle(IntPtr.Zero, true) {
        public override bool IsInvalid => handle == IntPtr.Zero;

        protected override bool ReleaseHandle() {
            free(handle);
            return true;
        }
    }

    record Weight(int Value);

    static readonly Weight[] weights = [new(2), new(3), null];
    static readonly ConcurrentBag<Buffer> kept = [];

    static int Weigh(int number) {
        try {
            return number % 97 == 0 ? weights[number % 3].Value / (number % 2) : number;
        } catch (Exception error) when (error is NullReferenceException or DivideByZeroException) {
            return -number;
        }
    }

    static long Sort(int seed) {
        var random = new Random(seed);
        int[] numbers = Enumerable.Range(0, 200).Select(_ => random.Next(1000)).ToArray();
        IntPtr items = Marshal.AllocHGlobal(numbers.Length * sizeof(int));
        try {
            Marshal.Copy(numbers, 0, items, numbers.Length);
            qsort(items, (nuint)numbers.Length, sizeof(int), (a, b) => Weigh(Marshal.ReadInt32(a)) - Weigh(Marshal.ReadInt32(b)));
            return Weigh(Marshal.ReadInt32(items, 400));
        } finally {
            Marshal.FreeHGlobal(items);
        }
    }

    static long SortInThreadOfC(int seed) {
        Start start = argument => (IntPtr)Sort((int)argument);
        pthread_create(out nuint thread, IntPtr.Zero, start, seed);
        pthread_join(thread, out IntPtr result);
        GC.KeepAlive(start);
        return result;
    }

    static long Compress(int seed) {
        using var packed = new MemoryStream();
        using (var stream = new GZipStream(packed, CompressionLevel.Fastest, true))
            JsonSerializer.Serialize(stream, Enumerable.Range(seed, 300).Select(it => new Weight(it)));
        packed.Position = 0;
        using var reader = new StreamReader(new GZipStream(packed, CompressionMode.Decompress));
        return Regex.Count(reader.ReadToEnd(), @"\d7\b", RegexOptions.Compiled);
    }

    static async Task<long> Work(int seed) {
        // Most are left to their finalizers.
        Buffer buffer = calloc(1, 300);
        memset(buffer, seed, 300);
        if (seed % 10 == 0)
            kept.Add(buffer);
        await Task.Yield();
        long sum = strdup(new string('x', seed)).Length + ldiv(seed, 7).Rem;
        sum += access("/nowhere/" + seed, 0) * Marshal.GetLastPInvokeError();
        if (seed % 50 == 0)
            GC.Collect();
        return sum + Compress(seed) + (seed % 8 == 0 ? SortInThreadOfC(seed) : Sort(seed));
    }

    static async Task Main() {
        new Thread(() => { for (;;) { memset(calloc(1, 64), 1, 64); Thread.Sleep(1); } }) { IsBackground = true }.Start();
        long[] sums = await Task.WhenAll(Enumerable.Range(1, 600).Select(seed => Task.Run(() => Work(seed))));
        Console.WriteLine($"{sums.Sum()} from {kept.Count}");
    }
}
