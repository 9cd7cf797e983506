package front

import (
	"reflect"

	"github.com/methane/methane/internal/explain"
)

// The report of a hang tells which MPI function a thread is in by its stub.
func init() {
	explain.CallInC = func(function uintptr) string {
		for entry, stub := range &stubs {
			if reflect.ValueOf(stub).Pointer() == function {
				return "MPI_" + entryNames[entry]
			}
		}
		return ""
	}
}
