package suite

import (
	"os"
	"testing"

	"example.org/faulty/store"
)

var bug = os.Getenv("VARIANT") == "bug"

func readRow(stale bool) {
	row := store.New()
	if stale {
		store.Free(row)
	} else {
		defer store.Free(row)
	}
	store.Cell(row, 1)
}

func TestBefore(t *testing.T) { readRow(false) }

func TestStale(t *testing.T) { readRow(bug) }

func TestLeak(t *testing.T) {
	for range 100 {
		if text := store.Text("quay"); !bug {
			store.FreeText(text)
		}
	}
}

func TestTable(t *testing.T) {
	for _, name := range []string{"first", "second", "third"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			readRow(bug && name == "second")
		})
	}
}

func TestSkipped(t *testing.T) { t.Skip("it ends by runtime.Goexit") }

func TestAfter(t *testing.T) { readRow(false) }
