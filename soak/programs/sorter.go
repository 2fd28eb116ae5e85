// Goroutines sort in C's heap while Go's collector, its preemption and its own handling of a fault are at work.
package main

/*
#include <stdlib.h>
#include <string.h>
static int by_byte(const void *a, const void *b) { return *(const char *)a - *(const char *)b; }
static char *sorted(const char *text) {
	char *copy = strdup(text);
	qsort(copy, strlen(copy), 1, by_byte);
	return copy;
}
*/
import "C"

import (
	"fmt"
	"hash/crc32"
	"runtime"
	"unsafe"
)

func checksum(worker int) (sum uint32) {
	for i := 0; i < 20000; i++ {
		text := C.CString(fmt.Sprint(worker, i*i))
		sorted := C.sorted(text)
		sum = crc32.Update(sum, crc32.IEEETable, []byte(C.GoString(sorted)))
		C.free(unsafe.Pointer(text))
		C.free(unsafe.Pointer(sorted))
		if i%5000 == 0 {
			runtime.GC()
		}
	}
	return
}

func main() {
	sums := make(chan uint32)
	var total uint32
	for worker := 0; worker < 16; worker++ {
		go func(worker int) { sums <- checksum(worker) }(worker)
	}
	for worker := 0; worker < 16; worker++ {
		total ^= <-sums
	}
	defer func() { fmt.Println(total, recover()) }()
	var nothing *uint32
	total += *nothing
}
