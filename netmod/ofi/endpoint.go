//go:build cgo && !noofi

package ofi

/*
#include "shim.h"
#cgo nocallback mofi_post
#cgo nocallback mofi_read
*/
import "C"

import (
	"errors"
	"fmt"
	"net/netip"
	"time"
	"unsafe"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/internal/clib"
	"github.com/methane/methane/netmod/internal/framed"
)

// Driver runs on the provider that FI_PROVIDER names, or else on the best there is.
var Driver = netmod.Driver{Name: "ofi", Probe: probe, Open: open}

func probe() (netmod.Info, error) {
	p, err := choose(netip.Addr{})
	if err != nil {
		return netmod.Info{}, fault.Transport.Errorf("ofi: %w", err)
	}
	defer p.free()
	info := netmod.Info{Provider: p.name(), Version: version(), RDMA: !p.onSockets()}
	if !p.followsConfig() {
		info.Device = C.GoString(p.info.domain_attr.name)
	}
	if p.name() == "verbs;ofi_rxm" {
		// With less it fails or hangs as it connects.
		info.Locked = 34 << 20       // its two pools of buffers
		info.LockedPerPeer = 9 << 18 // a connection's receives
	}
	return info, nil
}

// An endpoint implements [framed.Fabric] and [framed.Registrar].
type endpoint struct {
	provider
	c         *C.struct_mofi_endpoint
	transport *framed.Transport
	padded    bool                     // parts of transfers begin with [framed.Padding]
	sleepFd   int                      // the provider's, or -1 if sleeping on it does not work
	sleep     time.Duration            // the last timed sleep, which stands in for a descriptor
	contexts  []*C.struct_mofi_context // by the IDs of operations
	peers     map[string]*peer         // by address
}

func open(config netmod.Config) (netmod.Transport, error) {
	p, err := choose(config.Addr)
	if err != nil {
		return nil, fault.Transport.Errorf("ofi: %w", err)
	}
	e := &endpoint{
		provider: p,
		c:        clib.New[C.struct_mofi_endpoint](),
		peers:    make(map[string]*peer),
		padded:   p.streams(),
	}
	name := "ofi/" + p.name()
	expected := C.size_t(min(max(config.Peers, 16), maxExpected))
	clib.Guard(func() {
		err = e.check(C.mofi_open(e.c, p.info, expected, C._Bool(p.onSockets())))
	})
	if err != nil {
		return nil, fault.Transport.Errorf("%s: %w", name, errors.Join(err, e.Close()))
	}
	e.sleepFd = int(e.c.fd)
	if p.name() == "net" {
		e.sleepFd = -1 // it stays readable for ever
	}
	traits := framed.Traits{
		Name:      name,
		Address:   C.GoBytes(unsafe.Pointer(&e.c.address), C.int(e.c.address_size)),
		FrameSize: p.frameSize(),
		PartSize:  p.partSize(),
		Window:    tune.NetPostedFrames,
		Receives:  p.receives(),
		Logger:    config.Logger,
	}
	if p.onSockets() {
		traits.OwnSockets = true
		traits.DelayedWrites = clib.DelayedWrites
	}
	e.transport = framed.New(e, traits)
	return e.transport, nil
}

// maxExpected bounds the room that an address vector starts with. Providers fill it all
// in at the first peer, and add more when it runs out.
const maxExpected = 256

// check takes the name of the call in which a function of the shim's has failed, or nil.
func (e *endpoint) check(call *C.char) error {
	if call == nil {
		return nil
	}
	return fmt.Errorf("%s: %w", C.GoString(call), errno(-e.c.result))
}

// Register registers for the length of one operation. There is no cache to go stale.
func (e *endpoint) Register(op *framed.Op) error {
	if op.ID == len(e.contexts) {
		e.contexts = append(e.contexts, clib.New[C.struct_mofi_context]())
		e.contexts[op.ID].id = C.long(op.ID)
	}
	if !e.c.registers {
		return nil
	}
	failed := C.mofi_register(e.c, e.contexts[op.ID], C._Bool(op.Recv), addressOf(op), C.size_t(len(op.Buf)))
	if failed != nil {
		e.Deregister(op)
	}
	return e.check(failed)
}

func (e *endpoint) Deregister(op *framed.Op) { closeRegion(e.contexts[op.ID]) }

func closeRegion(context *C.struct_mofi_context) {
	if context.region != nil {
		C.mofi_close(unsafe.Pointer(context.region)) // fails only for a region that is bound to a counter
		context.region = nil
	}
}

// addressOf is valid while op is pinned, which it is from Register to Deregister.
func addressOf(op *framed.Op) C.uintptr_t { return C.uintptr_t(mem.AddressOf(op.Buf)) }

// unchecked hides a pointer to C's memory from cgo, which would search it for Go's on every call.
func unchecked[T any](p *T) C.uintptr_t { return C.uintptr_t(uintptr(unsafe.Pointer(p))) }

func (e *endpoint) paddingOf(op *framed.Op) int {
	if e.padded && op.Tag != framed.FrameTag {
		return min(framed.Padding, len(e.c.padding))
	}
	return 0
}

func (e *endpoint) Post(op *framed.Op) bool {
	var to *peer
	var handle C.uint64_t
	if !op.Recv {
		to = op.Conn.(*conn).peer
		handle = to.handle
	}
	if framed.IsHandshake(op) && e.layeredOnRxm() && !e.onSockets() {
		e.drainBeforeConnect()
	}
	C.mofi_post(unchecked(e.c), unchecked(e.contexts[op.ID]), C._Bool(op.Recv),
		C.size_t(e.paddingOf(op)), addressOf(op), C.size_t(len(op.Buf)), handle, C.uint64_t(op.Tag))
	result := e.c.result
	if result == -C.FI_EAGAIN {
		return false
	}
	if to != nil {
		to.unreachable = result != 0
	}
	return result == 0 || e.transport.EndAtOnce(op, errno(-result))
}

// drainBeforeConnect has rxm take in what has arrived, before a send that may connect. As it connects it
// also closes the connections of peers that have left, and on verbs, 1.17 then crashes
// if one of those has a message unread: it posts that buffer again on the closed connection.
func (e *endpoint) drainBeforeConnect() {
	const rounds = 64 // each takes at least one completion, and a link has at most 32 frames under way
	for range rounds {
		C.mofi_progress(e.c)
	}
}

func (e *endpoint) Cancel(op *framed.Op) { C.mofi_cancel(e.c, e.contexts[op.ID]) }

func (e *endpoint) Poll() bool {
	C.mofi_read(unchecked(e.c))
	n := e.c.result
	if n <= 0 {
		if n < 0 && n != -C.FI_EAGAIN {
			e.transport.Break(errno(-n))
		}
		return false
	}
	var err error
	if e.c.error != 0 {
		err = errno(e.c.error)
	}
	for _, done := range e.c.done[:n] {
		context := (*C.struct_mofi_context)(done.op_context)
		op := e.transport.Op(int(context.id))
		e.transport.Complete(op, int(done.len)-e.paddingOf(op), err)
	}
	e.sleep = 0
	return true
}

// Arm has an idle transport without a descriptor polled less and less often.
func (e *endpoint) Arm() time.Duration {
	if e.sleepFd >= 0 {
		switch C.mofi_trywait(e.c) {
		case 0:
			return netmod.Forever
		case -C.FI_EAGAIN:
			return 0
		}
	}
	e.sleep = min(max(2*e.sleep, tune.NetMinSleep), tune.NetMaxSleep)
	return e.sleep
}

func (e *endpoint) Fd() int { return e.sleepFd }

func closeObject(object unsafe.Pointer) error {
	if result := C.mofi_close(object); result < 0 {
		return fmt.Errorf("fi_close: %w", errno(-result))
	}
	return nil
}

func (e *endpoint) Close() error {
	c := e.c
	if c.binds_regions { // then regions hold the endpoint open
		for _, context := range e.contexts {
			closeRegion(context)
		}
	}
	err := closeObject(unsafe.Pointer(c.ep))
	for _, context := range e.contexts {
		closeRegion(context)
		clib.Free(context)
	}
	err = errors.Join(err, closeObject(unsafe.Pointer(c.cq)), closeObject(unsafe.Pointer(c.av)))
	// If rxm lost a transfer to a dead peer, it keeps the domain busy. That harms nobody.
	if closeObject(unsafe.Pointer(c.domain)) == nil {
		err = errors.Join(err, closeObject(unsafe.Pointer(c.fabric)))
	}
	clib.Free(c)
	e.free()
	return err
}
