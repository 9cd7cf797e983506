//go:build cgo

package ucx

/*
#include "shim.h"
#cgo nocallback mucx_post
#cgo noescape mucx_post
#cgo nocallback mucx_progress
#cgo noescape mucx_progress
*/
import "C"

import (
	"errors"
	"net/netip"
	"strings"
	"time"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/internal/clib"
	"github.com/methane/methane/netmod/internal/framed"
)

// Driver runs on the transports and devices that UCX_TLS and UCX_NET_DEVICES allow.
var Driver = netmod.Driver{Name: "ucx", Probe: probe, Open: open}

func probe() (netmod.Info, error) {
	context, err := newContext(netip.Addr{}, 1)
	if err != nil {
		return netmod.Info{}, fault.Transport.Errorf("ucx: %w", err)
	}
	defer C.mucx_cleanup(context)
	found := resources(context)
	if len(found) == 0 {
		return netmod.Info{}, fault.Transport.Errorf(
			"ucx: UCX_TLS and UCX_NET_DEVICES leave no network%s", alternatives())
	}
	info := netmod.Info{Provider: strings.Join(found, ","), Version: version, RDMA: anyRDMA(found)}
	if info.RDMA {
		// The buffers of one port's RC and UD transports. With less it hangs as it connects.
		info.Locked = 75 << 20
	}
	return info, nil
}

// A worker implements [framed.Fabric] and [framed.Registrar].
type worker struct {
	c         *C.struct_mucx_worker
	registers bool // see Register
	transport *framed.Transport
	ops       []*C.struct_mucx_op // by ID
	peers     map[string]*peer    // by address
}

func open(config netmod.Config) (netmod.Transport, error) {
	local := config.Addr.Unmap()
	context, err := newContext(local, config.Peers)
	if err != nil {
		return nil, fault.Transport.Errorf("ucx: %w", err)
	}
	onRDMA := anyRDMA(resources(context))
	w := &worker{
		c:         clib.New[C.struct_mucx_worker](),
		peers:     make(map[string]*peer),
		registers: before122 && onRDMA,
	}
	w.c.context = context
	clib.Guard(func() { err = check(C.mucx_start(w.c)) })
	if err != nil {
		return nil, fault.Transport.Errorf("ucx: %w", errors.Join(err, w.Close()))
	}
	host := local.As16()
	traits := framed.Traits{
		Name:          "ucx",
		Address:       append(host[:], C.GoBytes(w.c.address, w.c.address_size)...),
		FrameSize:     framed.WideFrame,
		PartSize:      1 << 30,
		Window:        tune.NetPostedFrames,
		Receives:      tune.NetTransfers,
		DelayedWrites: clib.DelayedWrites,
		Mixed:         onRDMA,
		OwnSockets:    true,
		Logger:        config.Logger,
	}
	w.transport = framed.New(w, traits)
	return w.transport, nil
}

// Register registers the buffer of a large send on RDMA, for the versions that need it. With
// their cache off, they crash as they invalidate a registration of their own when its peer dies.
func (w *worker) Register(op *framed.Op) error {
	if op.ID == len(w.ops) {
		c := clib.New[C.struct_mucx_op]()
		c.worker, c.id = w.c, C.long(op.ID)
		w.ops = append(w.ops, c)
	}
	if !w.registers || op.Recv || len(op.Buf) <= framed.WideFrame {
		return nil
	}
	return check(C.mucx_register(w.ops[op.ID], addressOf(op), C.size_t(len(op.Buf))))
}

func (w *worker) Deregister(op *framed.Op) { deregister(w.ops[op.ID]) }

// deregister leaves the region of an abandoned send to the Poll that sees its end.
func deregister(c *C.struct_mucx_op) {
	if c.region != nil && c.request == nil {
		C.mucx_deregister(c)
		c.region = nil
	}
}

// addressOf is valid while op is pinned, which it is from Register to Deregister.
func addressOf(op *framed.Op) C.uintptr_t { return C.uintptr_t(mem.AddressOf(op.Buf)) }

func (w *worker) Post(op *framed.Op) bool {
	var to *C.struct_mucx_peer
	if !op.Recv {
		var err error
		if to, err = op.Conn.(*conn).endpoint(); err != nil {
			return w.transport.EndAtOnce(op, err)
		}
	}
	result := C.mucx_post(w.ops[op.ID], to, addressOf(op), C.size_t(len(op.Buf)), C.uint64_t(op.Tag))
	return result == C.UCS_INPROGRESS || w.transport.EndAtOnce(op, asError(result))
}

func (w *worker) Cancel(op *framed.Op) { C.mucx_cancel(w.ops[op.ID]) }

func (w *worker) Poll() bool {
	// UCX counts looking at a full socket as progress, so its count is not passed on.
	if w.c.first == nil {
		C.mucx_progress(w.c)
	}
	busy := w.c.first != nil || bool(w.c.failures)
	c := w.c.first
	w.c.first = nil
	for c != nil {
		done := *c
		release(c)
		deregister(c)
		w.transport.Complete(w.transport.Op(int(done.id)), int(done.length), asError(done.status))
		c = done.next
	}
	if w.c.failures {
		w.c.failures = false
		w.dropFailed()
	}
	return busy
}

func release(c *C.struct_mucx_op) {
	if c.request != nil {
		C.mucx_request_free(c)
		c.request = nil
	}
}

// Arm makes progress first, as UCX demands that there be none left to make.
func (w *worker) Arm() time.Duration {
	if C.mucx_progress(w.c) > 0 || w.c.first != nil || w.c.failures {
		return 0
	}
	switch C.mucx_arm(w.c) {
	case C.UCS_OK:
		return netmod.Forever
	case C.UCS_ERR_BUSY:
		return 0
	}
	return time.Millisecond
}

func (w *worker) Fd() int { return int(w.c.fd) }

// closingPolls lets UCX finish with closed endpoints, which takes no answer from a peer.
const closingPolls = 100

func (w *worker) Close() error {
	if w.c.handle != nil {
		for _, p := range w.peers {
			p.disconnect()
		}
		for _, c := range w.ops {
			C.mucx_cancel(c)
		}
		for range closingPolls {
			C.mucx_progress(w.c)
		}
		for _, c := range w.ops {
			release(c)
		}
		C.mucx_stop(w.c)
	}
	for _, c := range w.ops {
		deregister(c)
		clib.Free(c)
	}
	C.mucx_cleanup(w.c.context)
	clib.Free(w.c)
	return nil
}
