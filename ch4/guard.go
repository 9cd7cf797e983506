package ch4

import (
	"hash/maphash"

	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// This file catches programs that touch a buffer which the device still owns.

var errChangedInFlight = fault.Arg.Errorf("the buffer was changed between the start of the send and the wait for it")

var checksumSeed = maphash.MakeSeed()

// Checksum digests the bytes of buf. It differs from process to process.
func Checksum(buf datatype.Buffer) uint64 {
	var hash maphash.Hash
	hash.SetSeed(checksumSeed)
	var stage [4096]byte
	for at := 0; at < buf.Size; at += len(stage) {
		chunk := stage[:min(len(stage), buf.Size-at)]
		buf.Pack(chunk, at)
		hash.Write(chunk)
	}
	return hash.Sum64()
}

// Guard makes a send that has just started fail, if its buffer is different when its
// result is collected. That catches the mistake at sizes where it happens to be harmless.
func (r Request) Guard() {
	r.op.dev.lock()
	defer r.op.dev.unlock()
	r.op.guard()
}

func (o *op) guard() {
	o.extras().guarded, o.extra.checksum = true, Checksum(o.buf)
	if o.peer == nil && o.buf.Size > 0 { // it took the fast path, and an error should name its peer
		o.peer = o.comm.knownPeer(o.member())
	}
}

func (o *op) checkGuard() {
	if o.extra.guarded && o.err == nil && o.extra.checksum != Checksum(o.buf) {
		o.err = o.describe(errChangedInFlight)
	}
}

// Uses reports whether an unfinished transfer has a buffer that starts in memory.
func (d *Device) Uses(memory datatype.Buffer) bool {
	d.lock()
	defer d.unlock()
	for _, o := range d.ops.all {
		inUse := o.state > opDone || o.extra != nil && o.extra.guarded
		if inUse && o.buf.Size > 0 && mem.Address(o.buf.Base)-mem.Address(memory.Base) < uintptr(memory.Size) {
			return true
		}
	}
	return false
}
