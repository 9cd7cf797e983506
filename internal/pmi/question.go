package pmi

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/explain"
	"github.com/methane/methane/internal/tune"
)

// Methane's launchers can ask a rank two things at any time: what it is doing, and to get ready
// for a signal. A rank is asked only if it has offered to answer, and until it finalizes.
//
//	barrier_in pid=P                       offers to answer inspect
//	warn_me                                offers to answer warning; it has no reply
//	inspect pid=P question=N               asks what the rank is doing
//	warning signal=S abort=C question=N    tells of a signal that is about to come
//	answer question=N text=T               answers either

// A Warning tells a rank that its launcher is about to end it, so that it can write out its buffers.
type Warning struct {
	Signal syscall.Signal
	Abort  int // the code of an abort that is for the connected jobs too, or 0
}

// OnWarning registers a function that is called with each warning. The launcher holds the
// signal back until it returns. OnWarning does nothing under launchers other than Methane's.
func OnWarning(job Job, prepare func(Warning)) {
	if c := clientOf(job, mpiexec, spawner); c != nil {
		c.prepare.Store(&prepare)
		c.conn.tell("cmd=warn_me")
	}
}

func answerTo(question message, text string) string {
	return "cmd=answer question=" + question["question"] + " text=" + escape(text)
}

// answer must not run on the reading goroutine, as it may block.
func (c *client) answer(question message) {
	w := Warning{syscall.Signal(question.number("signal")), question.number("abort")}
	// The rank also kills itself. A spawner's SIGKILL reaches only the wrapper script, if
	// there is one, and the spawner may exit before it has sent the signal.
	if w.Signal == unix.SIGKILL {
		time.AfterFunc(2*tune.WarningTimeout, killSelf)
	}
	text := ""
	if prepare := c.prepare.Load(); prepare != nil && question["cmd"] == "warning" {
		(*prepare)(w)
	} else if inspect := c.inspect.Load(); inspect != nil {
		text = (*inspect)()
	}
	c.conn.tell(answerTo(question, text))
	if w.Signal == unix.SIGKILL {
		c.conn.awaitEnd()
		killSelf()
	}
}

// AnswerIfStopped lets a rank's host answer a line for it, if that asks what a stopped
// process is doing. Otherwise it returns "".
func AnswerIfStopped(line string, isStopped func(pid int) bool) string {
	if strings.HasPrefix(line, "cmd=inspect ") {
		if question := parseMessage(line); isStopped(question.number("pid")) {
			return answerTo(question, string(explain.Stopped))
		}
	}
	return ""
}

// Warn warns the ranks that have asked for it. For each it returns a channel that gets a value
// when the rank has answered or gone.
func (s *Server) Warn(w Warning) (answers []chan string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	question := fmt.Sprintf("cmd=warning signal=%d abort=%d", w.Signal, w.Abort)
	for rank, r := range s.ranks {
		if r.wantsWarning {
			answers = append(answers, s.ask(rank, question))
		}
	}
	return answers
}

// Inspect returns what a rank says that it is doing, or else why it has not said so before ctx ended.
func (s *Server) Inspect(ctx context.Context, rank int) (state explain.State, why explain.Absence) {
	r, text := s.ranks[rank], ""
	s.mu.Lock()
	defer s.mu.Unlock()
	if r.absence == explain.Silent {
		answer := s.ask(rank, "cmd=inspect pid="+r.pid)
		s.mu.Unlock()
		select {
		case text = <-answer:
		case <-ctx.Done():
		}
		s.mu.Lock()
	}
	switch {
	case text == string(explain.Stopped):
		return state, explain.Stopped
	case json.Unmarshal([]byte(text), &state) != nil:
		return explain.State{}, r.absence
	}
	return state, ""
}

// ask sends a question in the background, as sending may block. The caller holds s.mu.
func (s *Server) ask(rank int, question string) chan string {
	r, answer := s.ranks[rank], make(chan string, 1)
	go s.launcher.SendPMI(rank, fmt.Sprintf("%s question=%d\n", question, len(r.answers)))
	r.answers = append(r.answers, answer)
	return answer
}

// takeAnswer passes on the first answer to a question.
func (r *rankState) takeAnswer(question int, text string) {
	if question >= 0 && question < len(r.answers) && len(r.answers[question]) == 0 {
		r.answers[question] <- text
	}
}

// withdraw stops waiting for the answers of a rank that has aborted, finalized or exited.
func (r *rankState) withdraw() {
	r.wantsWarning = false
	for question := range r.answers {
		r.takeAnswer(question, "")
	}
}
