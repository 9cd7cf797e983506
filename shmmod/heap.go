package shmmod

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/internal/tune"
)

// The heap is memory that peers can map, so that they move it with a plain copy instead
// of a system call. All of it is one sparse file, which a peer maps once. Freeing a block
// punches a hole in the file, and that takes the pages from every process at once. So
// nobody has to be told, and a peer keeps nothing but addresses.
//
// The heap belongs to the process, since a block may outlive the transports.
//
// A block is mapped over a slice of Go's, and freeing it maps ordinary zeros there again. So
// the collector keeps its addresses for as long as anything names them, and a window, a plan
// or a slice that outlives the block can neither fault nor reach another's memory. That is
// valid because the collector does not move a slice, or look into one of bytes (see package mem).

const (
	// A buffer in the heap is exposed as heapKey | descriptor<<offsetBits | offset.
	heapKey    = 1 << 63
	offsetBits = 40
	maxHeap    = 1 << offsetBits
)

type block struct {
	offset, size int // in the file, in whole pages
	memory       []byte
}

// heapID tells this process's file from one that another keeps under the same pid and descriptor.
var heapID = rand.Uint64()

func heapName(id uint64) string { return fmt.Sprintf("methane-heap-%x", id) }

var heap struct {
	// Reserving and releasing pages is slow, so transfers do not wait for this lock.
	growing  sync.Mutex
	fd, size int     // size is 0 until there is a file
	byOffset []block // guarded by growing
	// Slices that could not be given ordinary pages again, and so must never be collected.
	leaked [][]byte

	// A writer of byAddress holds both locks, and a reader either.
	index     sync.RWMutex
	byAddress []block
	used      atomic.Bool // which spares most programs that lock
}

// findBlock returns the index in heap.byAddress of the last block that starts at or before an address, or -1.
func findBlock(at uintptr) int {
	i, _ := slices.BinarySearchFunc(heap.byAddress, at+1, func(b block, at uintptr) int {
		return cmp.Compare(mem.AddressOf(b.memory), at)
	})
	return i - 1
}

// Alloc returns size bytes of zeroed heap memory, which is aligned to a page. It is sparse;
// see segment.go.
func Alloc(size int) ([]byte, error) {
	heap.growing.Lock()
	defer heap.growing.Unlock()
	if err := sparse.checkRoom(size); err != nil {
		return nil, err
	}
	if len(heap.byOffset) == tune.MaxSharedBlocks {
		return nil, fault.NoMemory.Errorf("%d bytes of shared memory wanted, and %d buffers are allocated already",
			size, tune.MaxSharedBlocks)
	}
	// The block takes the first gap in the file that is large enough.
	page := os.Getpagesize()
	b := block{size: (min(size, maxHeap+1) + page - 1) &^ (page - 1)}
	place := 0
	for ; place < len(heap.byOffset) && heap.byOffset[place].offset-b.offset < b.size; place++ {
		b.offset = heap.byOffset[place].offset + heap.byOffset[place].size
	}
	if err := b.commit(); err != nil {
		return nil, fault.NoMemory.Errorf("%d bytes of shared memory: %w", size, err)
	}
	heap.byOffset = slices.Insert(heap.byOffset, place, b)
	b.publish()
	return b.memory[:size], nil
}

// publish lets transfers find the block by its address.
func (b *block) publish() {
	heap.index.Lock()
	defer heap.index.Unlock()
	heap.used.Store(true)
	heap.byAddress = slices.Insert(heap.byAddress, findBlock(mem.AddressOf(b.memory))+1, *b)
}

// commit gives the block its addresses, and maps its part of the file there.
func (b *block) commit() error {
	err := growHeap(b.offset + b.size)
	if err != nil {
		return err
	}
	page := os.Getpagesize()
	// The runtime dies if it is refused addresses, so ask for them first.
	trial, err := unix.Mmap(-1, 0, b.size+page+mem.ArenaBytes, readWrite, unix.MAP_PRIVATE|unix.MAP_ANON)
	if err != nil {
		return err
	}
	Segment(trial).Unmap()
	padded := make([]byte, b.size+page)
	b.memory = padded[-mem.AddressOf(padded)%uintptr(page):][:b.size:b.size]
	sparse.add(b.memory)
	if !overcommits() {
		b.makeOrdinary() // so that pages which make has touched are not held along with the file's
		err = populate(heap.fd, b.offset, b.size)
	}
	if err == nil {
		err = mapOver(b.memory, heap.fd, b.offset, unix.MAP_SHARED)
	}
	if err != nil {
		b.release()
	}
	return err
}

// makeOrdinary maps private zeros over the block, as the rest of Go's heap has.
func (b *block) makeOrdinary() {
	if mapOver(b.memory, -1, 0, unix.MAP_PRIVATE|unix.MAP_ANON) != nil {
		heap.leaked = append(heap.leaked, b.memory)
	}
}

func (b *block) release() {
	sparse.remove(b.memory)
	b.makeOrdinary()
	punchHole(heap.fd, int64(b.offset), int64(b.size))
}

// growHeap at least doubles a file that is too short, since peers then have to map it again.
func growHeap(size int) error {
	switch {
	case size <= heap.size:
		return nil
	case size > maxHeap:
		return unix.EFBIG
	}
	size = min(max(size, 2*heap.size), maxHeap)
	var err error
	if heap.size > 0 {
		err = unix.Ftruncate(heap.fd, int64(size))
	} else {
		err = shortage.Open.Retry(context.Background(), func() (err error) {
			heap.fd, err = newSealedFile(heapName(heapID), size, onlyGrows)
			return err
		})
	}
	if err == nil {
		heap.size = size
	}
	return err
}

// Free releases the block that starts where buf does, unless busy says that it is in use.
func Free(buf []byte, busy func(block []byte) bool) error {
	heap.growing.Lock()
	defer heap.growing.Unlock()
	i := findBlock(mem.AddressOf(buf))
	if i < 0 || mem.AddressOf(heap.byAddress[i].memory) != mem.AddressOf(buf) {
		return fault.Arg.Errorf("the buffer does not start where one from Alloc does, or it has been freed")
	}
	b := heap.byAddress[i]
	// The block leaves the index first, or a transfer that starts just after busy has answered would get its key.
	heap.index.Lock()
	heap.byAddress = slices.Delete(heap.byAddress, i, i+1)
	heap.index.Unlock()
	if busy(b.memory) {
		b.publish()
		return fault.Request.Errorf("a transfer that has not been waited for uses the buffer")
	}
	place, _ := slices.BinarySearchFunc(heap.byOffset, b, func(a, b block) int { return a.offset - b.offset })
	heap.byOffset = slices.Delete(heap.byOffset, place, place+1)
	b.release()
	return nil
}

// keyInHeap returns the key of a buffer that lies in one block.
func keyInHeap(buf []byte) (key uint64, ok bool) {
	if !heap.used.Load() {
		return 0, false
	}
	heap.index.RLock()
	defer heap.index.RUnlock()
	i := findBlock(mem.AddressOf(buf))
	if i < 0 || heap.fd >= heapKey>>offsetBits {
		return 0, false
	}
	b := &heap.byAddress[i]
	within := int(mem.AddressOf(buf) - mem.AddressOf(b.memory))
	key = heapKey | uint64(heap.fd)<<offsetBits | uint64(b.offset+within)
	return key, within+len(buf) <= b.size
}

// copyHeap is copy for a key in the peer's heap.
func (p *peerMemory) copyHeap(buf []byte, key uint64, write bool) unix.Errno {
	offset := int(key % maxHeap)
	if offset+len(buf) > len(p.heap) {
		p.heap.Unmap()
		p.heap = p.mapHeap(int(key &^ heapKey >> offsetBits))
		if offset+len(buf) > len(p.heap) {
			return unix.EFAULT
		}
	}
	if write {
		copy(p.heap[offset:], buf)
	} else {
		copy(buf, p.heap[offset:])
	}
	return 0
}

// mapHeap returns as much of the peer's heap as there is, or nil.
func (p *peerMemory) mapHeap(theirs int) Segment {
	fd, err := openMemoryFile(int(p.PID), theirs, heapName(p.Heap))
	if err != nil {
		return nil
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if !p.alive() || unix.Fstat(fd, &stat) != nil { // a dead peer's pid may be another's by now
		return nil
	}
	memory, _ := unix.Mmap(fd, 0, int(stat.Size), readWrite, unix.MAP_SHARED)
	keepFromDumps(memory) // a core dump would fill in every hole
	return memory
}
