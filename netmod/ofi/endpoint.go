//go:build cgo && !noofi

package ofi

/*
#include "shim.h"
#cgo nocallback mofi_post
#cgo nocallback mofi_read
#cgo noescape fi_cq_readerr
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
	major, minor := version()
	info := netmod.Info{Provider: p.name(), Version: fmt.Sprintf("%d.%d", major, minor), RDMA: !p.onSockets()}
	if !p.followsConfig() {
		info.Device = C.GoString(p.info.domain_attr.name)
	}
	if p.name() == "verbs;ofi_rxm" {
		// Its two pools of buffers, and each connection's receives. With less it fails or hangs as it connects.
		info.Locked, info.LockedPerPeer = 34<<20, 9<<18
	}
	return info, nil
}

// An endpoint implements [framed.Fabric] and [framed.Registrar].
type endpoint struct {
	provider
	c         *C.struct_mofi_endpoint
	transport *framed.Transport
	address   []byte
	padded    bool                     // parts of transfers begin with [framed.Padding]
	fd        int                      // the provider's, or -1
	sleepFd   int                      // the same, or -1 if sleeping on it does not work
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
		provider: p, c: (*C.struct_mofi_endpoint)(C.calloc(1, C.sizeof_struct_mofi_endpoint)),
		peers: make(map[string]*peer), padded: p.streams(),
	}
	name := "ofi/" + p.name()
	clib.Guard(func() { err = e.enable(config.Peers) })
	if err != nil {
		return nil, fault.Transport.Errorf("%s: %w", name, errors.Join(err, e.Close()))
	}
	traits := framed.Traits{
		Name: name, Address: e.address, Logger: config.Logger,
		FrameSize: p.frameSize(), PartSize: p.partSize(), Window: tune.NetPostedFrames, Receives: p.receives(),
	}
	if p.onSockets() {
		traits.OwnSockets, traits.DelayedWrites = true, clib.DelayedWrites
	}
	e.transport = framed.New(e, traits)
	return e.transport, nil
}

// maxExpected bounds the room that an address vector starts with. Providers fill it all
// in at the first peer, and add more when it runs out.
const maxExpected = 256

func (e *endpoint) enable(peers int) error {
	c := e.c
	av := C.struct_fi_av_attr{_type: e.info.domain_attr.av_type, count: C.size_t(min(max(peers, 16), maxExpected))}
	for _, step := range []func() error{
		func() error { return check("fi_fabric", C.mofi_fabric(e.info, &c.fabric)) },
		func() error { return check("fi_domain", C.fi_domain(c.fabric, e.info, &c.domain, nil)) },
		func() error { return check("fi_av_open", C.fi_av_open(c.domain, &av, &c.av, nil)) },
		e.openQueue,
		func() error { return check("fi_endpoint", C.fi_endpoint(c.domain, e.info, &c.ep, nil)) },
		func() error { return check("fi_ep_bind", C.fi_ep_bind(c.ep, &c.av.fid, 0)) },
		func() error { return check("fi_ep_bind", C.fi_ep_bind(c.ep, &c.cq.fid, C.FI_TRANSMIT|C.FI_RECV)) },
		func() error { return check("fi_enable", C.fi_enable(c.ep)) },
		e.readAddress,
	} {
		if err := step(); err != nil {
			return err
		}
	}
	if e.fd == 0 {
		fd := C.int(-1)
		C.fi_control(&c.cq.fid, C.FI_GETWAIT, unsafe.Pointer(&fd)) // a failure leaves -1
		e.fd = int(fd)
	}
	e.sleepFd = e.fd
	if e.name() == "net" {
		e.sleepFd = -1 // it stays readable for ever
	}
	return nil
}

// openQueue does without a descriptor if the provider has none, as efa may not.
func (e *endpoint) openQueue() error {
	attr := C.struct_fi_cq_attr{format: C.FI_CQ_FORMAT_MSG, wait_obj: C.FI_WAIT_FD}
	if !e.onSockets() {
		// A queue in hardware cannot grow, so it has room for all that may be posted.
		attr.size = e.info.tx_attr.size + e.info.rx_attr.size
	}
	if C.fi_cq_open(e.c.domain, &attr, &e.c.cq, nil) == 0 {
		return nil
	}
	e.fd, attr.wait_obj = -1, C.FI_WAIT_NONE
	return check("fi_cq_open", C.fi_cq_open(e.c.domain, &attr, &e.c.cq, nil))
}

// maxAddress is far above what any provider uses.
const maxAddress = 1024

func (e *endpoint) readAddress() error {
	address, size := make([]byte, maxAddress), C.size_t(maxAddress)
	err := check("fi_getname", C.fi_getname(&e.c.ep.fid, mem.Base(address), &size))
	e.address = address[:min(size, maxAddress)]
	return err
}

func (e *endpoint) needsMRMode(mode C.int) bool { return e.info.domain_attr.mr_mode&mode != 0 }

// Register registers for the length of one operation. There is no cache to go stale.
func (e *endpoint) Register(op *framed.Op) error {
	for id := len(e.contexts); id <= op.ID; id++ {
		context := (*C.struct_mofi_context)(C.calloc(1, C.sizeof_struct_mofi_context))
		context.id = C.long(id)
		e.contexts = append(e.contexts, context)
	}
	if !e.needsMRMode(C.FI_MR_LOCAL) {
		return nil
	}
	context, access := e.contexts[op.ID], C.uint64_t(C.FI_SEND)
	if op.Recv {
		access |= C.FI_RECV
	}
	err := check("fi_mr_reg", C.mofi_register(e.c, context, addressOf(op), C.size_t(len(op.Buf)), access))
	if err != nil {
		context.region = nil
		return err
	}
	if e.needsMRMode(C.FI_MR_ENDPOINT) {
		err = check("fi_mr_bind", C.fi_mr_bind(context.region, &e.c.ep.fid, 0))
		if err == nil {
			err = check("fi_mr_enable", C.fi_mr_enable(context.region))
		}
		if err != nil {
			e.Deregister(op)
		}
	}
	return err
}

func (e *endpoint) Deregister(op *framed.Op) { closeRegion(e.contexts[op.ID]) }

func closeRegion(context *C.struct_mofi_context) {
	if context.region != nil {
		C.fi_close(&context.region.fid) // fails only for a region that is bound to a counter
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
	var handle C.fi_addr_t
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
	if to != nil && result != -C.FI_EAGAIN {
		to.unreachable = result != 0
	}
	switch {
	case result == 0:
	case result == -C.FI_EAGAIN:
		return false
	case op.Conn == nil:
		e.transport.Break(errno(-result))
		return false
	default:
		e.transport.Complete(op, 0, errno(-result))
	}
	return true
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

// Cancel needs no result: the completion tells how the receive ended.
func (e *endpoint) Cancel(op *framed.Op) {
	C.fi_cancel(&e.c.ep.fid, unsafe.Pointer(e.contexts[op.ID]))
}

func (e *endpoint) Poll() bool {
	C.mofi_read(unchecked(e.c))
	n := e.c.result
	switch {
	case n == -C.FI_EAGAIN, n == 0:
		return false
	case n == -C.FI_EAVAIL:
		e.readError()
	case n < 0:
		e.transport.Break(errno(-n))
		return false
	}
	for i := range n {
		done := &e.c.done[i]
		e.complete(done.op_context, int(done.len), nil)
	}
	e.sleep = 0
	return true
}

// readError takes a failure from the queue. One without a context concerns no operation of ours.
func (e *endpoint) readError() {
	var failure C.struct_fi_cq_err_entry
	if C.fi_cq_readerr(e.c.cq, &failure, 0) > 0 && failure.op_context != nil {
		e.complete(failure.op_context, 0, errno(max(failure.err, -failure.err)))
	}
}

func (e *endpoint) complete(context unsafe.Pointer, n int, err error) {
	op := e.transport.Op(int((*C.struct_mofi_context)(context).id))
	e.transport.Complete(op, n-e.paddingOf(op), err)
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

func (e *endpoint) Close() error {
	c := e.c
	// Every object begins with its fid.
	closeObject := func(object unsafe.Pointer) error {
		if object == nil {
			return nil
		}
		return check("fi_close", C.fi_close((*C.struct_fid)(object)))
	}
	if e.needsMRMode(C.FI_MR_ENDPOINT) { // then regions hold the endpoint open
		for _, context := range e.contexts {
			closeRegion(context)
		}
	}
	err := closeObject(unsafe.Pointer(c.ep))
	for _, context := range e.contexts {
		closeRegion(context)
		C.free(unsafe.Pointer(context))
	}
	err = errors.Join(err, closeObject(unsafe.Pointer(c.cq)), closeObject(unsafe.Pointer(c.av)))
	// If rxm lost a transfer to a dead peer, it keeps the domain busy. That harms nobody.
	if closeObject(unsafe.Pointer(c.domain)) == nil {
		err = errors.Join(err, closeObject(unsafe.Pointer(c.fabric)))
	}
	C.free(unsafe.Pointer(c))
	e.free()
	return err
}
