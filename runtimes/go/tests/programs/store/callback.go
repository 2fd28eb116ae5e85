package store

import "C"

//export visited
func visited(depth C.int) C.int {
	if depth == 0 {
		return C.int(Innermost())
	}
	return C.int(Visit(int(depth)-1, false))
}
