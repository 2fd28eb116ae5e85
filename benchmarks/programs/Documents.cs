// Makes JSON documents in C#, and has zlib compress each from a native buffer.
using System;
using System.Linq;
using System.Runtime.InteropServices;
using System.Text.Json;

static class Documents {
    [DllImport("libz.so.1")] static extern int compress2(IntPtr to, ref nuint length, byte[] from, nuint size, int level);

    record Berth(string Name, int[] Depths);

    static void Main() {
        long total = 0;
        for (int round = 0; round < 10_000; round++) {
            var berths = Enumerable.Range(round, 20).Select(it => new Berth($"berth {it}", [it % 7, it % 31])).ToArray();
            byte[] document = JsonSerializer.SerializeToUtf8Bytes(berths);
            nuint length = (nuint)document.Length + 64;
            IntPtr packed = Marshal.AllocHGlobal((int)length);
            compress2(packed, ref length, document, (nuint)document.Length, 6);
            Marshal.FreeHGlobal(packed);
            total += (long)length + JsonSerializer.Deserialize<Berth[]>(document).Length;
        }
        Console.WriteLine(total);
    }
}
