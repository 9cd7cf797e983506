package shmmod

import (
	"fmt"
	"math/rand/v2"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/mem"
)

// A Pool is a sparse segment that all of a job's ranks on one host map as they start. Some of them
// can then share a part of it by telling each other a number, where a segment of its own takes a
// file sent to each, and several rounds of messages.
//
// It is divided into 64 units, so that one atomic step claims a run of them, and a process that
// dies can hold up nobody. The parts that such a process held are never free again.
type Pool struct {
	*poolHeader
	PoolAddress
	segment Segment
	users   atomic.Int32 // in this process: its opener, and each part that it has taken
}

// A PoolAddress lets another process of this user map a pool, while its maker keeps the file open.
type PoolAddress struct {
	ID            uint64 // random
	PID, FD, Unit int
}

// PoolUnits is the number of a pool's units.
const PoolUnits = 64

type poolHeader struct {
	claimed atomic.Uint64           // a bit for each unit
	holders [PoolUnits]atomic.Int32 // of the part that starts there
}

func (a PoolAddress) name() string { return fmt.Sprintf("methane-pool-%x", a.ID) }
func (a PoolAddress) bytes() int   { return os.Getpagesize() + PoolUnits*a.Unit }

// NewPool makes a pool of at least the given size. The file is the caller's to close.
func NewPool(size int) (*Pool, *os.File, error) {
	page := os.Getpagesize()
	a := PoolAddress{ID: rand.Uint64(), PID: os.Getpid(), Unit: (size/PoolUnits + page - 1) &^ (page - 1)}
	segment, file, err := newSegment(a.name(), a.bytes(), overcommits())
	if err != nil {
		return nil, nil, err
	}
	a.FD = int(file.Fd())
	return poolIn(segment, a), file, nil
}

// OpenPool maps another process's pool.
func OpenPool(a PoolAddress) (*Pool, error) {
	fd, err := openMemoryFile(a.PID, a.FD, a.name())
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), "shared memory")
	defer file.Close()
	segment, err := MapSegment(file, a.bytes())
	if err != nil {
		return nil, err
	}
	return poolIn(segment, a), nil
}

func poolIn(segment Segment, a PoolAddress) *Pool {
	keepFromDumps(segment) // a core dump would fill in every hole
	p := &Pool{poolHeader: &mem.View[poolHeader](segment, 0, 1)[0], PoolAddress: a, segment: segment}
	p.users.Store(1)
	const early = 256 << 10 // the first unit is all but sure to be used, but grows with the ranks
	prefault(segment[:min(os.Getpagesize()+a.Unit, early)])
	return p
}

// Close unmaps the pool once this process has released its parts too. It does nothing for nil.
func (p *Pool) Close() {
	if p != nil && p.users.Add(-1) == 0 {
		p.segment.Unmap()
	}
}

// A Part is a run of a pool's units. It is zeroed when it is claimed.
type Part struct{ First, Bytes int }

func (p *Pool) bitsOf(part Part) uint64 {
	return (1<<((part.Bytes+p.Unit-1)/p.Unit) - 1) << part.First
}

// Claim finds a part for so many holders, each of which must release it.
func (p *Pool) Claim(size, holders int) (part Part, found bool) {
	for part.Bytes = size; part.First*p.Unit+size <= PoolUnits*p.Unit; {
		switch claimed := p.claimed.Load(); {
		case claimed&p.bitsOf(part) != 0:
			part.First++
		case p.claimed.CompareAndSwap(claimed, claimed|p.bitsOf(part)):
			p.holders[part.First].Store(int32(holders))
			return part, true
		}
	}
	return Part{}, false
}

// Hold keeps the pool mapped until one more Close, and reports whether it still was.
func (p *Pool) Hold() bool {
	for users := p.users.Load(); users > 0; users = p.users.Load() {
		if p.users.CompareAndSwap(users, users+1) {
			return true
		}
	}
	return false
}

// Memory returns the bytes of a part.
func (p *Pool) Memory(part Part) Segment {
	return p.segment[os.Getpagesize()+part.First*p.Unit:][:part.Bytes:part.Bytes]
}

// Release lets go of a part on behalf of so many of its holders. After the last it is free.
func (p *Pool) Release(part Part, holders int) {
	if p.holders[part.First].Add(int32(-holders)) != 0 {
		return
	}
	// Where the kernel does not overcommit, pages that were given back might not be had again.
	if memory := p.Memory(part); !overcommits() || !discard(memory) {
		clear(memory)
	}
	p.claimed.And(^p.bitsOf(part))
}

// openMemoryFile opens a descriptor of another process, if that is a memory file of the given name.
// It goes through /proc because containers commonly forbid pidfd_getfd.
func openMemoryFile(pid, theirs int, name string) (int, error) {
	path := fmt.Sprintf("/proc/%d/fd/%d", pid, theirs)
	if target, _ := os.Readlink(path); target != "/memfd:"+name+" (deleted)" {
		return -1, fmt.Errorf("%s is not %s", path, name)
	}
	return unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
}
