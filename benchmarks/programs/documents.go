// Makes JSON documents in Go, and has the system's zlib pack and unpack each.
package main

/*
#cgo LDFLAGS: -lz
#include <stdlib.h>
#include <zlib.h>
*/
import "C"

import (
	"encoding/json"
	"fmt"
	"unsafe"
)

func roundTrip(document []byte) ([]byte, int) {
	text, size := (*C.Bytef)(C.CBytes(document)), C.uLong(len(document))
	defer C.free(unsafe.Pointer(text))
	packedSize := C.compressBound(size)
	packed := (*C.Bytef)(C.malloc(packedSize))
	defer C.free(unsafe.Pointer(packed))
	if C.compress(packed, &packedSize, text, size) != C.Z_OK || C.uncompress(text, &size, packed, packedSize) != C.Z_OK {
		panic("zlib failed")
	}
	return C.GoBytes(unsafe.Pointer(text), C.int(size)), int(packedSize)
}

func main() {
	total := 0
	for round := range 10_000 {
		record := map[string]any{}
		for field := range 60 {
			record[fmt.Sprint("field", field)] = fmt.Sprint("berth ", round*field%97)
		}
		document, _ := json.Marshal(record)
		document, packedSize := roundTrip(document)
		json.Unmarshal(document, &record)
		total += packedSize + len(record)
	}
	fmt.Println(total)
}
