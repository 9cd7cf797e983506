package pmi

import (
	"fmt"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/tune"
)

// A rank that buffers its output can have Methane's launchers warn it before they end it:
//
//	warn_me                     asks for that, until the rank finalizes; it has no reply
//	warning signal=S abort=C    tells, unasked, of a signal that is about to come
//	ready                       answers a warning

// A Warning tells a rank that its launcher is about to end it.
type Warning struct {
	Signal syscall.Signal
	Abort  int // the code of an abort that is for the connected jobs too, or 0
}

// OnWarning registers a function that is called with each warning. The launcher holds the
// signal back until it returns. OnWarning does nothing under launchers other than Methane's.
func OnWarning(job Job, prepare func(Warning)) {
	if c := clientOf(job, mpiexec, spawner); c != nil {
		c.prepare.Store(&prepare)
		_ = c.conn.send("cmd=warn_me") // a launcher that is gone ends nothing
	}
}

// handleWarning must not run on the reading goroutine, as it may block.
func (c *client) handleWarning(m message) {
	w := Warning{syscall.Signal(m.number("signal")), m.number("abort")}
	// The rank also kills itself. A spawner's SIGKILL reaches only the wrapper script, if
	// there is one, and the spawner may exit before it has sent the signal.
	if w.Signal == unix.SIGKILL {
		time.AfterFunc(2*tune.WarningTimeout, killSelf)
	}
	if prepare := c.prepare.Load(); prepare != nil {
		(*prepare)(w)
	}
	_ = c.conn.send("cmd=ready") // if the launcher is gone, nobody waits
	if w.Signal == unix.SIGKILL {
		<-c.conn.reader.Load().ended
		killSelf()
	}
}

// Warn warns the ranks that have asked for it. For each it returns a channel that is closed when
// the rank has answered or gone.
func (s *Server) Warn(w Warning) (answers []chan struct{}) {
	s.mu.Lock()
	defer s.mu.Unlock()
	line := fmt.Sprintf("cmd=warning signal=%d abort=%d\n", w.Signal, w.Abort)
	for rank := range s.ranks {
		if state := &s.ranks[rank]; state.wantsWarning {
			answered := make(chan struct{})
			state.warnings = append(state.warnings, answered)
			answers = append(answers, answered)
			go s.launcher.SendPMI(rank, line) // which may block
		}
	}
	return answers
}

// CancelWarnings stops waiting for the answers of a rank that has aborted or exited.
func (s *Server) CancelWarnings(rank int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ranks[rank].cancelWarnings()
}

func (r *rankState) cancelWarnings() {
	r.wantsWarning = false
	for len(r.warnings) > 0 {
		r.answerWarning()
	}
}

func (r *rankState) answerWarning() {
	if len(r.warnings) > 0 {
		close(r.warnings[0])
		r.warnings = r.warnings[1:]
	}
}
