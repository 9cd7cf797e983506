package file

import (
	"cmp"
	"context"
	"errors"
	"os"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/file/disk"
	"github.com/methane/methane/core/file/twophase"
	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/op"
)

// Every read and write takes the same steps. claim checks it, moves its pointer and finds its place,
// in the caller's goroutine. runAlone or runTogether moves the data, on another goroutine if the call
// is nonblocking. rewind takes the individual pointer back over what was not transferred.

// A Manner says which of MPI's many reads and writes an access is.
type Manner uint8

// The bits of a Manner. With none, it is an independent read at this rank's pointer.
const (
	Read  Manner = 0
	Write Manner = 1 << iota
	Collective
	AtOffset
	AtShared // at the shared pointer, and in rank order if it is collective
)

func (m Manner) has(bit Manner) bool { return m&bit != 0 }

func (m Manner) String() string {
	if m.has(Write) {
		return "write"
	}
	return "read"
}

// An Access describes a read or a write.
type Access struct {
	How    Manner
	Buf    datatype.Buffer // a whole number of etypes
	Offset int             // in etypes, for AtOffset
	Err    error           // a bad argument that the front end has found
}

// A claim is an access that has its place in the view. Even with an error, a collective one must run,
// so that the other ranks hear of that.
type claim struct {
	disk.Job
	how   Manner
	view  *view.View
	at    int // in bytes of the view
	err   error
	moved int // bytes
}

// claim checks an access and moves its pointer, except for an ordered one, which does that collectively.
func (f *File) claim(ctx context.Context, a *Access) claim {
	c := claim{how: a.How, err: cmp.Or(a.Err, f.mode.permits(a.How))}
	c.Job = disk.Job{Write: a.How.has(Write), Atomic: f.Atomic(), Buf: a.Buf}
	f.mu.Lock()
	c.view, c.at = f.view, f.pointer
	if c.Write {
		c.err = cmp.Or(c.err, f.noWrites)
	}
	if c.err == nil && a.Buf.Size%c.view.Unit != 0 {
		c.err = fault.Type.Errorf("%d bytes are not a whole number of etypes of %d",
			a.Buf.Size, c.view.Unit)
	}
	if !a.How.has(AtOffset | AtShared) {
		c.locate()
		f.pointer += c.Size
	}
	f.mu.Unlock()
	switch {
	case c.err != nil:
	case a.How.has(AtOffset):
		c.at, c.err = c.view.Bytes(a.Offset)
		c.locate()
	case a.How.has(AtShared) && !a.How.has(Collective):
		c.at, c.err = f.shared.updatePointer(ctx, op.Sum, a.Buf.Size)
		c.locate()
	}
	return c
}

// claimInOrder places an ordered access after those of the lower ranks.
func (f *File) claimInOrder(k *coll.Call, c *claim) error {
	sizes, err := allgather(f, k, c.Buf.Size, c.err)
	before, total := 0, 0
	for rank, size := range sizes {
		total += size
		if rank < f.comm.Rank() {
			before = total
		}
	}
	first, err := f.moveShared(k, err, op.Sum, total)
	c.at = first + before
	c.locate()
	return err
}

// locate finds the claimed bytes in the file. After an error, the job is empty.
func (c *claim) locate() {
	if c.err == nil {
		c.Selection, c.err = c.view.Select(c.at, c.Buf.Size)
	}
}

// runAlone carries out an access independently. In atomic mode the disk locks the job's span, which
// is not enough where the ranks do not see each other's locks.
func (f *File) runAlone(ctx context.Context, c *claim) (err error) {
	switch {
	case c.Size == 0:
		return c.err
	case c.Atomic && !f.locksAreShared && f.mode.access() != os.O_RDONLY:
		c.moved, err = f.shared.transferLocked(ctx, &f.disk, &c.Job)
	default:
		c.moved, err = f.disk.Transfer(ctx, &c.Job)
	}
	return err
}

// runTogether carries out a collective access. ctx bounds the waits for the file system.
func (f *File) runTogether(ctx context.Context, k *coll.Call, c *claim) error {
	if c.how.has(AtShared) {
		if err := f.claimInOrder(k, c); err != nil {
			return err
		}
	}
	extents, err := allgather(f, k, twophase.ExtentOf(&c.Job), c.err)
	if err != nil {
		return err
	}
	start, end, pays := twophase.Choose(extents, !c.Write && f.comm.OnOneHost())
	if !pays || c.Atomic {
		return f.unanimous(k, f.runAlone(ctx, c))
	}
	all := twophase.Access{Comm: f.Comm(), Disk: &f.disk, Job: c.Job, Start: start, End: end}
	c.moved, err = all.Run(ctx, k)
	if c.Write {
		f.stopWritesIfRevoked(err)
	}
	return err
}

// rewind moves this rank's pointer back over what was not transferred, unless it has moved since.
func (f *File) rewind(c *claim) {
	if c.how.has(AtOffset|AtShared) || c.moved == c.Size {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.view == c.view && f.pointer == c.at+c.Size {
		moved := c.moved - c.moved%c.Buf.Signature.Size() // part of an element has not been read
		f.pointer = c.at + moved - moved%c.view.Unit
	}
}

// Do reads or writes, and returns the bytes that it has moved. A read that meets the end of
// the file moves fewer, which is no error.
func (f *File) Do(ctx context.Context, a *Access) (_ int, err error) {
	if err := ctx.Err(); err != nil && !a.How.has(Collective) {
		return 0, err
	}
	if err := f.enter(); err != nil {
		return 0, err
	}
	defer f.leave()
	c := f.claim(ctx, a)
	if a.How.has(Collective) {
		err = f.comm.Run(ctx, a.How.String(), func(k *coll.Call) error {
			return f.runTogether(ctx, k, &c)
		})
	} else {
		err = f.runAlone(ctx, &c)
	}
	f.rewind(&c)
	return c.moved, err
}

// Begin starts what Do does. The request's status has the Bytes that were moved.
// It also serves the split collectives.
func (f *File) Begin(a *Access) ch4.Request {
	name := a.How.String()
	if err := f.enter(); err != nil {
		return f.comm.Fail(name, err)
	}
	c := f.claim(f.life, a)
	task, request := f.comm.StartTask(name)
	var collective ch4.Request
	if a.How.has(Collective) {
		collective = f.comm.Start(name, func(k *coll.Call) error {
			return f.runTogether(f.life, k, &c)
		})
	}
	go func() {
		defer f.leave()
		_, err := collective.Wait(context.Background())
		if !c.how.has(Collective) {
			err = f.runAlone(f.life, &c)
		}
		if errors.Is(err, context.Canceled) && f.life.Err() != nil {
			err = context.Cause(f.life)
		}
		f.rewind(&c)
		task.End(ch4.Status{
			Source:    ch4.ProcNull,
			Tag:       ch4.AnyTag,
			Bytes:     c.moved,
			Signature: c.Buf.Signature,
		}, err)
	}()
	return request
}
