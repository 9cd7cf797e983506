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
	"unsafe"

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
		return netmod.Info{}, fault.Transport.Errorf("ucx: UCX_TLS and UCX_NET_DEVICES leave no network%s", alternatives())
	}
	info := netmod.Info{Provider: strings.Join(found, ","), Version: version, RDMA: anyRDMA(found)}
	if info.RDMA {
		info.Locked = 75 << 20 // the buffers of one port's RC and UD transports; with less it hangs as it connects
	}
	return info, nil
}

// A worker implements [framed.Fabric] and [framed.Registrar].
type worker struct {
	context   C.ucp_context_h
	c         *C.struct_mucx_worker
	fd        int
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
		context: context, c: (*C.struct_mucx_worker)(C.calloc(1, C.sizeof_struct_mucx_worker)),
		peers: make(map[string]*peer), registers: before122 && onRDMA,
	}
	var address []byte
	clib.Guard(func() { address, err = w.start() })
	if err != nil {
		return nil, fault.Transport.Errorf("ucx: %w", errors.Join(err, w.Close()))
	}
	host := local.As16()
	traits := framed.Traits{
		Name: "ucx", Address: append(host[:], address...), OwnSockets: true, Logger: config.Logger,
		FrameSize: framed.WideFrame, PartSize: 1 << 30, Window: tune.NetPostedFrames, Receives: tune.NetTransfers,
	}
	if !onRDMA {
		traits.DelayedWrites = clib.DelayedWrites
	}
	w.transport = framed.New(w, traits)
	return w.transport, nil
}

// start makes the worker, and returns its address.
func (w *worker) start() ([]byte, error) {
	params := C.ucp_worker_params_t{field_mask: C.UCP_WORKER_PARAM_FIELD_THREAD_MODE}
	params.thread_mode = C.UCS_THREAD_MODE_SERIALIZED // since goroutines move between threads
	if err := check("ucp_worker_create", C.mucx_worker_create(w.context, &params, w.c)); err != nil {
		return nil, err
	}
	// UCX's own shared memory does not survive a peer's death, so it is left out.
	attr := C.ucp_worker_attr_t{
		field_mask:    C.UCP_WORKER_ATTR_FIELD_ADDRESS | C.UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
		address_flags: C.UCP_WORKER_ADDRESS_FLAG_NET_ONLY,
	}
	if err := check("ucp_worker_query", C.mucx_query(w.c, &attr)); err != nil {
		return nil, err
	}
	defer C.mucx_release_address(w.c, attr.address)
	var fd C.int
	err := check("ucp_worker_get_efd", C.mucx_fd(w.c, &fd))
	w.fd = int(fd)
	return C.GoBytes(unsafe.Pointer(attr.address), C.int(attr.address_length)), err
}

// Register registers the buffer of a large send on RDMA, for the versions that need it. With
// their cache off, they crash as they invalidate a registration of their own when its peer dies.
func (w *worker) Register(op *framed.Op) error {
	for id := len(w.ops); id <= op.ID; id++ {
		c := (*C.struct_mucx_op)(C.calloc(1, C.sizeof_struct_mucx_op))
		c.worker, c.id = w.c, C.long(id)
		w.ops = append(w.ops, c)
	}
	if !w.registers || op.Recv || len(op.Buf) <= framed.WideFrame {
		return nil
	}
	c := w.ops[op.ID]
	err := check("ucp_mem_map", C.mucx_register(w.context, c, addressOf(op), C.size_t(len(op.Buf))))
	if err != nil {
		c.region = nil
	}
	return err
}

func (w *worker) Deregister(op *framed.Op) { w.deregister(w.ops[op.ID]) }

// deregister leaves the region of an abandoned send to the Poll that sees its end.
func (w *worker) deregister(c *C.struct_mucx_op) {
	if c.region != nil && c.request == nil {
		C.mucx_deregister(w.context, c)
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
			w.transport.Complete(op, 0, err)
			return true
		}
	}
	switch result := C.mucx_post(w.ops[op.ID], to, addressOf(op), C.size_t(len(op.Buf)), C.uint64_t(op.Tag)); {
	case result == C.UCS_INPROGRESS:
	case op.Conn == nil:
		w.transport.Break(asError(result))
		return false
	default:
		w.transport.Complete(op, 0, asError(result))
	}
	return true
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
		w.deregister(c)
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

func (w *worker) Fd() int { return w.fd }

// closingPolls lets UCX finish with closed endpoints, which takes no answer from a peer.
const closingPolls = 100

func (w *worker) Close() error {
	if w.c.handle != nil {
		for _, p := range w.peers {
			p.disconnect()
		}
		for _, c := range w.ops {
			if c.request != nil {
				C.mucx_cancel(c)
			}
		}
		for range closingPolls {
			C.mucx_progress(w.c)
		}
		for _, c := range w.ops {
			release(c)
		}
		C.mucx_worker_destroy(w.c)
	}
	for _, c := range w.ops {
		w.deregister(c)
		C.free(unsafe.Pointer(c))
	}
	C.mucx_cleanup(w.context)
	C.free(unsafe.Pointer(w.c))
	return nil
}
