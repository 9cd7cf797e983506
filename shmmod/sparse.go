package shmmod

import (
	"os"
	"sync"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/internal/tune"
)

// Memory that is made for the program gets its pages as they are touched, as memory from malloc
// does. A memfd has no size limit to run into, so that can raise SIGBUS only where the kernel
// does not overcommit. There, the pages are reserved at once.
var overcommits = sync.OnceValue(func() bool {
	mode, err := os.ReadFile("/proc/sys/vm/overcommit_memory")
	return err == nil && string(mode) != "2\n"
})

// sparse is this process's sparse memory. Its untouched pages still look free to the kernel.
var sparse = sparseMemory{memory: map[uintptr][]byte{}}

type sparseMemory struct {
	sync.Mutex
	memory map[uintptr][]byte
	bytes  int
}

func (s *sparseMemory) add(memory []byte) {
	s.Lock()
	defer s.Unlock()
	s.memory[mem.AddressOf(memory)] = memory
	s.bytes += len(memory)
}

func (s *sparseMemory) remove(memory []byte) {
	s.Lock()
	defer s.Unlock()
	s.bytes -= len(s.memory[mem.AddressOf(memory)])
	delete(s.memory, mem.AddressOf(memory))
}

// checkRoom is [topology.CheckRoom] for the time when all the sparse memory has been touched.
func (s *sparseMemory) checkRoom(size int) error {
	if size < tune.LargeAllocation {
		return nil
	}
	room := topology.MemoryHeadroom()
	s.Lock()
	defer s.Unlock()
	if int64(size) <= room-int64(s.bytes) {
		return nil
	}
	for _, memory := range s.memory {
		room -= int64(missingBytes(memory))
	}
	if int64(size) > room {
		return fault.NoMemory.Errorf("%d bytes wanted, %d available", size, max(room, 0))
	}
	return nil
}
