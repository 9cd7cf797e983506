package dynamic

import (
	"context"
	"encoding/hex"
	"slices"
	"sync"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/pmi"
)

// The launcher ends the jobs that a spawn connects together, so each rank tells it when it
// is connected: from before either side can return from the handshake, until it has
// disconnected and has no communicator with the other side left. As MPI has it, merely
// freeing them all does not disconnect.

// A connection, in the sense of the MPI standard, joins this rank to the other side of one spawn.
type connection struct {
	session *session.Session
	child   bool // this rank is on the spawned side

	name         string     // the spawned job's; "" until it is held
	others       []av.JobID // the other side's jobs
	disconnected bool
}

// connections has those that may yet be disconnected.
var connections struct {
	sync.Mutex
	open []*connection
}

// hold takes the cards of both groups, of which the spawned job's are the last. Like finish,
// it does nothing for a nil connection.
func (t *connection) hold(cards []ch4.Card) {
	if t == nil {
		return
	}
	spawned := cards[len(cards)-1].Name.Job
	t.name = hex.EncodeToString(spawned[:])
	for _, card := range cards {
		if job := card.Name.Job; (job == spawned) != t.child && !slices.Contains(t.others, job) {
			t.others = append(t.others, job)
		}
	}
	t.report(true)
}

func (t *connection) report(held bool) {
	launch.ReportConnection(t.session.Job, pmi.Connection{Name: t.name, Child: t.child, Connected: held})
}

// finish follows the handshake.
func (t *connection) finish(err error) {
	switch {
	case t == nil || t.name == "":
	case err != nil:
		t.report(false)
	default:
		connections.Lock()
		defer connections.Unlock()
		connections.open = append(connections.open, t)
	}
}

// Disconnect is [ch4.Comm.Disconnect], and also ends the connections that only c kept up.
func Disconnect(ctx context.Context, c *ch4.Comm) error {
	jobs := c.Jobs()
	inComm := func(job av.JobID) bool { return slices.Contains(jobs, job) }
	connections.Lock()
	for _, t := range connections.open {
		if t.session.Device == c.Device() && slices.ContainsFunc(t.others, inComm) {
			t.disconnected = true
		}
	}
	connections.Unlock()
	defer reviewConnections()
	return c.Disconnect(ctx)
}

// Close is [ch4.Comm.Close], and also ends the connections that only c has kept up since their disconnect.
func Close(c *ch4.Comm) error {
	if c.Members().Jobs() > 1 {
		defer reviewConnections()
	}
	return c.Close()
}

// reviewConnections forgets the connections that no communicator is left for.
func reviewConnections() {
	connections.Lock()
	defer connections.Unlock()
	connections.open = slices.DeleteFunc(connections.open, func(t *connection) bool {
		unused := !slices.ContainsFunc(t.others, t.session.Device.Holds)
		if unused && t.disconnected {
			t.report(false)
		}
		return unused
	})
}
