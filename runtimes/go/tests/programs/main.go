// Usage: faulty SCENARIO bug|fixed
package main

import "C"

import (
	"fmt"
	"os"
	"runtime"
	"sync"

	"example.org/faulty/store"
)

type owner struct {
	row   store.Row
	label string
}

func use(it *owner, bug bool) int {
	if bug {
		return store.Cell(it.row, 2) // @access:finalizer @access:cleanup
	}
	defer runtime.KeepAlive(it)
	return store.Cell(it.row, 2)
}

func finalizer(bug bool) any {
	it := &owner{row: store.New()} // @alloc:finalizer
	runtime.SetFinalizer(it, func(it *owner) {
		store.Free(it.row) // @free:finalizer
	})
	return use(it, bug)
}

func cleanup(bug bool) any {
	it := &owner{row: store.New()} // @alloc:cleanup
	runtime.AddCleanup(it, func(row store.Row) {
		store.Free(row) // @free:cleanup
	}, it.row)
	return use(it, bug)
}

func text(bug bool) any {
	name := store.Text("harbour") // @alloc:text
	if !bug {
		defer store.FreeText(name)
	} else {
		store.FreeText(name) // @free:text
	}
	return store.Read(name) // @access:text
}

func null(bug bool) any {
	if bug {
		return store.Cell(nil, 2) // @access:null
	}
	return recovered(nil)
}

func recovered(it *owner) (label string) {
	defer func() { label = fmt.Sprint(recover()) }()
	return it.label
}

func grow(depth int) int {
	if depth == 0 {
		return store.LocalCell(7)
	}
	return grow(depth-1) + 1
}

func callback(bug, inThread bool) any {
	row, index := store.New(), map[bool]int{true: 16}[bug]
	defer store.Free(row)
	store.Innermost = func() int {
		// The stack moves under the frames that have called C.
		return grow(3000) + store.Cell(row, index) // @access:callback
	}
	return store.Visit(1, inThread)
}

var kept = map[int]store.Row{}

// Without the bug, a map or a waiting goroutine holds each block to the end.
func leak(bug bool) any {
	var started sync.WaitGroup
	for number := range 200 {
		name := store.Text("berth") // @alloc:leak
		if bug {
			continue
		}
		kept[number] = store.New()
		started.Add(1)
		go func() {
			started.Done()
			<-make(chan int)
			store.FreeText(name)
		}()
	}
	started.Wait()
	return len(kept)
}

func run(scenario string, bug bool) any {
	switch scenario {
	case "callback", "thread":
		return callback(bug, scenario == "thread")
	case "exit":
		leak(bug)
		os.Exit(3)
	case "panic":
		return (*owner)(nil).label
	}
	scenarios := map[string]func(bool) any{"finalizer": finalizer, "cleanup": cleanup, "text": text, "null": null, "leak": leak}
	return scenarios[scenario](bug)
}

//export RunText
func RunText() { run("text", true) }

func main() {
	fmt.Println(run(os.Args[1], os.Args[2] == "bug"))
}
