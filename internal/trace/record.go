// Package trace records a rank's MPI calls, and gathers the records of a job into a
// timeline and statistics. Ranks send their records to the launcher as they go, so they
// keep few, and a job that is killed loses only its last moments.
package trace

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/methane/methane/av"
	"github.com/methane/methane/internal/spin"
)

const (
	// A rank sends its records this often, and when it has so many events.
	flushEvery  = 50 * time.Millisecond
	batchEvents = 1024
	// A call that lasts so long is on the timeline before it ends, and past the budget.
	longCall = 10 * time.Millisecond
	// maxName keeps a batch within one line to the launcher.
	maxName = 96
)

// The settings travel from the launcher to each rank.
type settings struct {
	Epoch  time.Time // of the timeline
	Offset int       // from a rank to its number on the timeline
	Budget int       // events; 0 if only statistics are wanted
}

// A batch is what a rank has recorded since its last.
type batch[Events any] struct {
	Events Events            `json:",omitempty"`
	Totals map[string]totals `json:",omitempty"` // by call
	Names  []av.Name         `json:",omitempty"` // the rank's own
	Links  []link            `json:",omitempty"`
	Spent  bool              `json:",omitempty"` // the budget has run out
}

type totals struct {
	Calls, Bytes int64
	Waiting      time.Duration
}

func (t totals) plus(u totals) totals {
	return totals{t.Calls + u.Calls, t.Bytes + u.Bytes, t.Waiting + u.Waiting}
}

type link struct {
	Self, Peer av.Name
	Transport  string
}

// An event is one of Chrome's trace events.
type event[Args any] struct {
	Name     string  `json:"name"`
	Phase    string  `json:"ph"`
	Time     float64 `json:"ts"` // microseconds
	Duration float64 `json:"dur,omitempty"`
	Process  int     `json:"pid"`
	Thread   int     `json:"tid"`
	Args     Args    `json:"args,omitzero"`
}

// The phases of events.
const (
	whole    = "X"
	begins   = "B"
	ends     = "E"
	instant  = "i"
	metadata = "M"
)

func microseconds(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }

// A Number is a peer or a tag. A negative one is a wildcard, or does not apply.
type Number int

// None is the Number that is left out.
const None Number = -1

// IsZero tells package json to leave n out.
func (n Number) IsZero() bool { return n < 0 }

// A Call describes one MPI call.
type Call struct {
	Name  string `json:"-"`
	Comm  string `json:"comm,omitempty"`
	Peer  Number `json:"peer,omitzero"`
	Tag   Number `json:"tag,omitzero"`
	Bytes int    `json:"bytes,omitempty"`
}

// capitalized returns a call's name as it is shown. It allocates, so counting a call leaves it for later.
func capitalized(name string) string {
	first := min(len(name), 1)
	return strings.ToUpper(name[:first]) + name[first:]
}

// A process has one recorder, however many sessions it opens.
var (
	on       atomic.Bool
	recorder struct {
		sync.Mutex
		settings
		batch[[]event[Call]]
		send     func(string)
		sessions int
		process  int
		wanted   int           // events that count against the budget
		origin   time.Duration // the Epoch, by spin.Clock
		rows     []row
		timer    *time.Timer
	}
)

// Start records until stop, which sends what is left. The settings are from [Collector.AddJob].
func Start(settings string, self av.Name, send func(string)) (stop func(), err error) {
	r := &recorder
	r.Lock()
	defer r.Unlock()
	if r.sessions == 0 {
		if err := json.Unmarshal([]byte(settings), &r.settings); err != nil {
			return nil, err
		}
		r.send = send
		r.process = r.Offset + int(self.Rank)
		r.Totals = map[string]totals{}
		r.origin = spin.Clock() - time.Since(r.Epoch)
		r.timer = time.AfterFunc(flushEvery, Flush)
	}
	r.sessions++
	r.Names = append(r.Names, self)
	flush() // so that a peer's link can name this rank, however soon it dies
	on.Store(true)
	return func() {
		r.Lock()
		defer r.Unlock()
		flush()
		r.sessions--
		if r.sessions == 0 {
			on.Store(false)
			r.timer.Stop()
		}
	}, nil
}

// On reports whether calls are being recorded. It is all that they cost otherwise.
func On() bool { return on.Load() }

// Wanted reports whether a blocking call is to begin a [Span]. It is false for the calls that make
// up a larger one, such as a constructor, which gives them a context from [Within].
func Wanted(ctx context.Context) bool { return on.Load() && outermost(ctx) }

// Within returns the context for the work of a call that has a span.
func Within(ctx context.Context) context.Context { return context.WithValue(ctx, withinKey{}, true) }

type withinKey struct{}

//go:noinline
func outermost(ctx context.Context) bool { return ctx.Value(withinKey{}) == nil }

// A Span is a blocking call under way: the index of its row. It is not allocated, because the
// page faults and collections would change the timing that is being recorded.
type Span int

const unrecorded Span = -1

// A row holds one of the calls that are under way at once. It is free while the call has no name.
type row struct {
	call         Call
	start, until time.Duration // its time is in the totals up to until
	announced    bool
}

// Begin starts a span, which is not recorded if the call has no name.
func Begin(call Call) Span {
	if call.Name == "" {
		return unrecorded
	}
	r := &recorder
	r.Lock()
	defer r.Unlock()
	s := slices.IndexFunc(r.rows, func(other row) bool { return other.call.Name == "" })
	if s < 0 {
		s = len(r.rows)
		r.rows = append(r.rows, row{})
	}
	start := now()
	r.rows[s] = row{call: call, start: start, until: start}
	count(call.Name, totals{Calls: 1})
	return Span(s)
}

// Matched notes the message that a receive got, whose bytes add to the call's.
func (s Span) Matched(peer, tag Number, bytes int) {
	if s == unrecorded {
		return
	}
	recorder.Lock()
	defer recorder.Unlock()
	call := &recorder.rows[s].call
	call.Peer, call.Tag = peer, tag
	call.Bytes += bytes
}

// End ends the span.
func (s Span) End() {
	if s == unrecorded {
		return
	}
	r, ended := &recorder, spin.Clock() // before any wait for the lock
	r.Lock()
	defer r.Unlock()
	own := &r.rows[s]
	end := max(ended-r.origin, own.until)
	count(own.call.Name, totals{Bytes: int64(own.call.Bytes), Waiting: end - own.until})
	if own.announced {
		emit(own.call, ends, s, end, 0)
	} else if end-own.start >= longCall || afford() {
		emit(own.call, whole, s, own.start, max(end-own.start, 1))
	}
	own.call.Name = ""
	flushIfFull()
}

// Mark records a call that does not block, if it has a name.
func Mark(call Call) {
	if call.Name == "" {
		return
	}
	r := &recorder
	r.Lock()
	defer r.Unlock()
	count(call.Name, totals{Calls: 1, Bytes: int64(call.Bytes)})
	if afford() {
		emit(call, instant, 0, now(), 0)
	}
	flushIfFull()
}

// Linked records a connection. It never waits for the launcher.
func Linked(self, peer av.Name, transport string) {
	if On() {
		links.Lock()
		defer links.Unlock()
		links.fresh = append(links.fresh, link{self, peer, transport})
	}
}

// links has its own lock, because the device's is held when a connection is made.
var links struct {
	sync.Mutex
	fresh []link
}

// Flush sends what has been recorded so far.
func Flush() {
	recorder.Lock()
	defer recorder.Unlock()
	if recorder.sessions > 0 {
		flush()
		recorder.timer.Reset(flushEvery)
	}
}

// The functions below expect the recorder to be locked.

func now() time.Duration { return spin.Clock() - recorder.origin }

func count(name string, more totals) { recorder.Totals[name] = recorder.Totals[name].plus(more) }

// afford takes one event from the budget, if it can.
func afford() bool {
	r := &recorder
	r.wanted++
	r.Spent = r.Budget > 0 && r.wanted > r.Budget
	return r.wanted <= r.Budget
}

func emit(call Call, phase string, s Span, at, duration time.Duration) {
	if r := &recorder; r.Budget > 0 {
		call.Comm = call.Comm[:min(len(call.Comm), maxName)]
		e := event[Call]{capitalized(call.Name), phase, microseconds(at), microseconds(duration), r.process, int(s), call}
		r.Events = append(r.Events, e)
	}
}

func flushIfFull() {
	if len(recorder.Events) >= batchEvents {
		flush()
	}
}

func flush() {
	r, at := &recorder, now()
	for s := range Span(len(r.rows)) {
		own := &r.rows[s]
		if own.call.Name == "" {
			continue
		}
		count(own.call.Name, totals{Waiting: at - own.until})
		own.until = at
		if !own.announced && at-own.start >= longCall && len(r.Events) < 2*batchEvents {
			own.announced = true
			emit(own.call, begins, s, own.start, 0)
		}
	}
	links.Lock()
	n := min(len(links.fresh), batchEvents)
	r.Links = links.fresh[:n]
	links.fresh = links.fresh[n:]
	links.Unlock()
	if len(r.Totals)+len(r.Names)+n > 0 {
		r.send(encode(r.batch))
	}
	clear(r.Totals)
	r.Events = r.Events[:0]
	r.Names = nil
	if n == batchEvents {
		flush()
	}
}
