package front

import (
	"fmt"
	"math/bits"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/internal/version"
)

var (
	libraryVersion = fmt.Sprintf("Methane %s, MPI %d.%d standard ABI",
		version.String(), abi.Version, abi.Subversion)
	abiSizes = []string{"mpi_aint_size", "8", "mpi_count_size", "8", "mpi_offset_size", "8"}
)

func getProcessorName() (string, error) {
	name, err := os.Hostname()
	return clip(name, abi.MaxProcessorName), err
}

func describeEnvironment(i *info, args []string) {
	if len(args) > 0 {
		i.set("command", clip(args[0], abi.MaxInfoVal))
	}
	if len(args) > 1 {
		i.set("argv", clip(strings.Join(args[1:], " "), abi.MaxInfoVal))
	}
	if host, err := getProcessorName(); err == nil {
		i.set("host", host)
	}
	if dir, err := os.Getwd(); err == nil {
		i.set("wdir", clip(dir, abi.MaxInfoVal))
	}
	i.set("arch", runtime.GOARCH)
}

const memoryKindsKey = "mpi_memory_alloc_kinds"

// memoryKinds returns the kinds of memory that can be used: those asked for that are
// the host's own, and then the two that always can.
func memoryKinds(hints *info) string {
	asked, _ := hints.get(memoryKindsKey)
	var kinds []string
	for kind := range strings.SplitSeq(asked, ",") {
		if strings.HasPrefix(kind, "mpi:") {
			kinds = append(kinds, kind)
		}
	}
	return strings.Join(append(kinds, "mpi", "system"), ",")
}

// allocations holds what MPI_Alloc_mem has returned, so that MPI_Free_mem frees nothing else.
var allocations sync.Map

// alignment returns the alignment of memory that the library allocates.
func alignment(hints *info) (int, error) {
	const cacheLine = 64
	text, ok := hints.get("mpi_minimum_memory_alignment")
	if !ok {
		return cacheLine, nil
	}
	n, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || n < 0 || bits.OnesCount(uint(n)) != 1 {
		return 0, abi.ErrInfoValue.Errorf("the alignment %q is not a power of two", text)
	}
	return max(n, cacheLine), nil
}

func (c *call) memorySize(i int) int {
	if c.int(i) < 0 {
		c.fail(abi.ErrSize.Errorf("%d bytes", c.int(i)))
	}
	return c.int(i)
}

func allocMem(size int, hints *info) (abi.Address, error) {
	align, err := alignment(hints)
	if err != nil {
		return 0, err
	}
	memory := abi.C.Alloc(size, align)
	if memory == 0 {
		return 0, abi.ErrNoMem.Errorf("%d bytes", size)
	}
	allocations.Store(memory, nil)
	return memory, nil
}

func freeMem(memory abi.Address) error {
	if _, ours := allocations.LoadAndDelete(memory); !ours && memory != 0 {
		return abi.ErrBase.Errorf("%#x is not memory from MPI_Alloc_mem", uintptr(memory))
	}
	abi.C.Free(memory)
	return nil
}
