// Package store wraps a small C library, and checks nothing.
package store

// #include <stdlib.h>
// #include "store.h"
// #cgo noescape row_cell
// #cgo nocallback row_cell
// static int cell(const row *it, int index) { return row_cell(it, index); }
import "C"

import "unsafe"

type Row = *C.row

func New() Row { return C.row_new() }

func Free(row Row) { C.row_free(row) }

func Cell(row Row, index int) int { return int(C.cell(row, C.int(index))) }

// LocalCell passes a pointer into the goroutine's stack, which must not move during the call.
func LocalCell(value int) int {
	var row C.row
	row.cells[3] = C.int(value)
	return int(C.row_cell(&row, 3))
}

func Text(text string) *C.char { return C.CString(text) }

func FreeText(text *C.char) { C.free(unsafe.Pointer(text)) }

func Read(text *C.char) string { return C.GoString(text) }

// Innermost runs below the calls that Visit makes through C.
var Innermost func() int

func Visit(depth int, inThread bool) int {
	if inThread {
		return int(C.visit_in_thread(C.int(depth)))
	}
	return int(C.visit(C.int(depth)))
}
