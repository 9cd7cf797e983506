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

// A tie is this rank's connection, in the sense of the MPI standard, to the other side of one spawn.
type tie struct {
	session *session.Session
	child   bool // this rank is on the spawned side

	name         string     // the spawned job's; "" until it is held
	others       []av.JobID // the other side's jobs
	disconnected bool
}

// ties has those that may yet be disconnected.
var ties struct {
	sync.Mutex
	open []*tie
}

// hold takes the cards of both groups, of which the spawned job's are the last.
func (t *tie) hold(cards []ch4.Card) {
	spawned := cards[len(cards)-1].Name.Job
	t.name = hex.EncodeToString(spawned[:])
	for _, card := range cards {
		if job := card.Name.Job; (job == spawned) != t.child && !slices.Contains(t.others, job) {
			t.others = append(t.others, job)
		}
	}
	t.report(true)
}

func (t *tie) report(held bool) {
	launch.ReportConnection(t.session.Job, pmi.Connection{Name: t.name, Child: t.child, Connected: held})
}

// finish follows the handshake.
func (t *tie) finish(err error) {
	switch {
	case t.name == "":
	case err != nil:
		t.report(false)
	default:
		ties.Lock()
		defer ties.Unlock()
		ties.open = append(ties.open, t)
	}
}

// Disconnect is [ch4.Comm.Disconnect], and also ends the connections that only c kept up.
func Disconnect(ctx context.Context, c *ch4.Comm) error {
	jobs := c.Jobs()
	inComm := func(job av.JobID) bool { return slices.Contains(jobs, job) }
	ties.Lock()
	for _, t := range ties.open {
		if t.session.Device == c.Device() && slices.ContainsFunc(t.others, inComm) {
			t.disconnected = true
		}
	}
	ties.Unlock()
	err := c.Disconnect(ctx)
	ReviewTies()
	return err
}

// ReviewTies follows the freeing of a communicator with other jobs, which may have been
// the last to outlast a disconnect.
func ReviewTies() {
	ties.Lock()
	defer ties.Unlock()
	var open []*tie
	for _, t := range ties.open {
		if slices.ContainsFunc(t.others, t.session.Device.Holds) {
			open = append(open, t)
		} else if t.disconnected {
			t.report(false)
		}
	}
	ties.open = open
}
