package pmi

import (
	"fmt"
	"strconv"
	"strings"
)

// Methane's ranks report on themselves to its mpiexec, with these further additions:
//
//	barrier_in pid=P            says that the rank answers questions
//	inspect question=N pid=P    asks, at any time, what the rank is doing
//	report TOPIC N DATA         answers that, or tells what the rank has recorded; it has no reply
//	response_to_init record=R   asks the rank to record its calls
//
// DATA is the rest of the line as it stands.

// A Topic says what a [Report] holds.
type Topic string

// The topics.
const (
	State   Topic = "state"   // the answer to a question
	Stopped Topic = "stopped" // from the rank's host, because the rank cannot answer
	Records Topic = "records"
)

// A Report is a line that a rank sends about itself.
type Report struct {
	Topic    Topic
	Question int // that it answers
	Data     string
}

const (
	reportPrefix   = "cmd=report "
	questionPrefix = "cmd=inspect "
)

func (r Report) String() string {
	return fmt.Sprintf("%s%s %d %s", reportPrefix, r.Topic, r.Question, r.Data)
}

// ParseReport reports whether a rank's line is a Report, which is not for the [Server].
func ParseReport(line string) (r Report, ok bool) {
	if line, ok = strings.CutPrefix(line, reportPrefix); !ok {
		return r, false
	}
	topic, line, _ := strings.Cut(line, " ")
	number, data, _ := strings.Cut(line, " ")
	question, _ := strconv.Atoi(number) // a garbled one answers nothing
	return Report{Topic(topic), question, data}, true
}

// A Question asks a rank what it is doing.
type Question struct{ Number, PID int }

func (q Question) String() string {
	return fmt.Sprintf("%squestion=%d pid=%d\n", questionPrefix, q.Number, q.PID)
}

// ParseQuestion reports whether a line for a rank is a Question.
func ParseQuestion(line string) (Question, bool) {
	if !strings.HasPrefix(line, questionPrefix) {
		return Question{}, false
	}
	m := parseMessage(line)
	return Question{m.number("question"), m.number("pid")}, true
}

// A Presence is what a server knows of a rank.
type Presence struct {
	Joined    bool // it has sent init, and no finalize since
	Finalized bool // at least once
	Exited    bool
	PID       int // 0 unless it answers questions
}

// Presence returns what has become of a rank.
func (s *Server) Presence(rank int) Presence {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ranks[rank].Presence
}

// A Reporter is a process's way to tell mpiexec about itself.
type Reporter struct{ client *client }

// NewReporter returns nil unless the job runs under Methane's mpiexec. From the next
// barrier on, inspect answers that launcher's questions, with one line of text.
func NewReporter(job Job, inspect func() string) *Reporter {
	c := clientOf(job, mpiexec)
	if c == nil {
		return nil
	}
	c.inspect.Store(&inspect)
	return &Reporter{c}
}

// Recording returns [Layout.Recording].
func (r *Reporter) Recording() string { return r.client.recording }

// Record sends one line of records. It blocks while the launcher is behind.
func (r *Reporter) Record(data string) { r.client.report(Report{Topic: Records, Data: data}) }

func (c *client) report(r Report) {
	if line := r.String(); len(line) < MaxLine {
		_ = c.conn.send(line) // losing the launcher ends this process
	}
}

// answer must not run on the reading goroutine, as a stuck rank would stop that too.
func (c *client) answer(question int) {
	if inspect := c.inspect.Load(); inspect != nil {
		c.report(Report{State, question, (*inspect)()})
	}
}
