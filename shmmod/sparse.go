package shmmod

import (
	"os"
	"sync"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/topology"
)

// Memory that is made for the program gets its pages as they are touched, as memory from malloc
// does. A memfd has no size limit to run into, so that can raise SIGBUS only where the kernel
// does not overcommit. There, the pages are reserved at once.
var overcommits = sync.OnceValue(func() bool {
	mode, err := os.ReadFile("/proc/sys/vm/overcommit_memory")
	return err == nil && string(mode) != "2\n"
})

// promised is this process's sparse memory. Its untouched pages still look free to the kernel.
var promised = promises{memory: map[uintptr][]byte{}}

type promises struct {
	sync.Mutex
	memory map[uintptr][]byte
	bytes  int
}

func (p *promises) add(memory []byte) {
	p.Lock()
	defer p.Unlock()
	p.memory[addressOf(memory)] = memory
	p.bytes += len(memory)
}

func (p *promises) remove(memory []byte) {
	p.Lock()
	defer p.Unlock()
	p.bytes -= len(p.memory[addressOf(memory)])
	delete(p.memory, addressOf(memory))
}

// checkRoom is [topology.CheckRoom] for the time when all that has been promised is in use.
func (p *promises) checkRoom(size int) error {
	if size < topology.LargeAllocation {
		return nil
	}
	room := topology.MemoryHeadroom()
	p.Lock()
	defer p.Unlock()
	if int64(size) <= room-int64(p.bytes) {
		return nil
	}
	for _, memory := range p.memory {
		room -= int64(missingBytes(memory))
	}
	if int64(size) > room {
		return fault.NoMemory.Errorf("%d bytes wanted, %d available", size, max(room, 0))
	}
	return nil
}
