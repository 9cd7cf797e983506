package mpi

import (
	"context"

	"github.com/methane/methane/ch4"
)

// A Plan is a set of transfers described once and run many times, as with persistent
// requests in C. The other side may use a plan or ordinary calls.
//
// Describing a transfer reports no error. A bad view, rank or tag fails every run,
// before any transfer has started.
type Plan struct {
	batch *ch4.Batch // nil if the communicator was
	comm  *Comm
}

// NewPlan returns a plan with no transfers. It is local.
func (c *Comm) NewPlan() *Plan {
	if c == nil {
		return new(Plan)
	}
	batch := c.comm.NewBatch()
	batch.Guarded = c.session.session.Check
	return &Plan{batch, c}
}

// Send adds a send of v to rank dest (MPI_Send_init).
func (p *Plan) Send(v View, dest int, tag Tag) {
	if p.accepts(v.err) {
		p.batch.Send(v.buf, dest, ch4.Tag(tag))
	}
}

// Recv adds a receive into v from rank src (MPI_Recv_init).
func (p *Plan) Recv(v View, src int, tag Tag) {
	if p.accepts(v.unwritable()) {
		p.batch.Recv(v.buf, src, ch4.Tag(tag))
	}
}

// accepts reports whether a transfer can be added, given what is wrong with its view.
func (p *Plan) accepts(err error) bool {
	if err != nil && p.batch != nil {
		p.batch.Spoil(err)
	}
	return err == nil && p.batch != nil
}

// Start posts every receive and then every send, each in the order it was added
// (MPI_Startall). It allocates nothing. The request ends when all the transfers have,
// with the earliest of their errors and the status of the first receive. Until it has
// been waited for, it owns the buffers, and another Start gives [ErrRequest].
func (p *Plan) Start() Request {
	if p == nil || p.batch == nil {
		return Request{ch4.Failed(errNilComm)}
	}
	return Request{p.batch.Start()}
}

// Run starts the plan and finishes it, as a blocking call. If ctx ends first, receives
// that nothing has matched are withdrawn, and a transfer under way revokes the communicator.
func (p *Plan) Run(ctx context.Context) error {
	if err := ctx.Err(); err != nil && p != nil {
		return p.comm.fail("plan", err)
	}
	r := p.Start()
	_, err := r.request.Finish(ctx)
	return failed(err)
}

// Close lets go of the plan's buffers, after which it cannot be started
// (MPI_Request_free). A run that is under way goes on, and must still be waited for.
func (p *Plan) Close() error {
	if p != nil && p.batch != nil {
		p.batch.Close()
	}
	return nil
}
