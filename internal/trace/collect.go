package trace

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	"github.com/methane/methane/av"
	"github.com/methane/methane/internal/explain"
)

const (
	// A job's ranks share this many events, which make a file that a browser can still load.
	jobBudget   = 4 << 20
	leastBudget = 1 << 10
)

// A Collector gathers the records of every rank. A nil one asks for none.
type Collector struct {
	epoch time.Time

	mu        sync.Mutex
	timeline  io.Writer   // nil if there is none
	seeker    io.Seeker   // the timeline, unless that is a pipe
	separator string      // what goes before the next events
	err       error       // the first failed write
	offsets   map[int]int // by job
	processes int
	spent     map[explain.ID]bool
	totals    map[string]map[explain.ID]totals
	names     map[av.Name]explain.ID
	links     map[link]bool
}

// NewCollector returns a collector that writes a timeline as a JSON array, unless that is nil.
func NewCollector(timeline io.Writer) *Collector {
	c := &Collector{
		epoch:     time.Now(),
		timeline:  timeline,
		separator: "[\n",
		offsets:   map[int]int{},
		spent:     map[explain.ID]bool{},
		totals:    map[string]map[explain.ID]totals{},
		names:     map[av.Name]explain.ID{},
		links:     map[link]bool{},
	}
	if file, ok := timeline.(io.Seeker); ok {
		if _, err := file.Seek(0, io.SeekCurrent); err == nil {
			c.seeker = file
		}
	}
	return c
}

// AddJob adds a job, and returns what its ranks give to [Start].
func (c *Collector) AddJob(job, size int, host func(rank int) string) string {
	if c == nil {
		return ""
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// Viewers take process 0 for the kernel's idle task.
	s := settings{Epoch: c.epoch, Offset: c.processes + 1}
	c.offsets[job] = s.Offset
	c.processes += size
	if c.timeline != nil {
		s.Budget = max(jobBudget/size, leastBudget)
		var labels []event[any]
		for rank := range size {
			name := fmt.Sprintf("rank %v on %s", explain.ID{Job: job, Rank: rank}, host(rank))
			labels = append(labels, event[any]{
				Name:    "process_name",
				Phase:   metadata,
				Process: s.Offset + rank,
				Args:    map[string]string{"name": name},
			})
		}
		c.write(encode(labels))
	}
	return encode(s)
}

func encode(v any) string {
	data, _ := json.Marshal(v) // it has only numbers and strings
	return string(data)
}

const arrayEnd = "\n]\n"

// write appends the elements of a JSON array to the timeline. Perfetto refuses an array
// without its end, so in a file each write has one, which the next overwrites.
func (c *Collector) write(array string) {
	if c.timeline == nil || c.err != nil || strings.Trim(array, "[] \t\r\n") == "" {
		return
	}
	data := []byte(c.separator + array[1:len(array)-1])
	c.separator = ",\n"
	if c.seeker == nil {
		_, c.err = c.timeline.Write(data)
	} else if _, c.err = c.timeline.Write(append(data, arrayEnd...)); c.err == nil {
		_, c.err = c.seeker.Seek(-int64(len(arrayEnd)), io.SeekCurrent)
	}
}

// Add takes a line of records from a rank.
func (c *Collector) Add(id explain.ID, data string) error {
	if c == nil {
		return errors.New("no records were asked for")
	}
	var b batch[json.RawMessage]
	if err := json.Unmarshal([]byte(data), &b); err != nil {
		return err
	}
	if len(b.Events) > 0 && b.Events[0] != '[' {
		return errors.New("the events are not a list")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.write(string(b.Events))
	if b.Spent {
		c.spent[id] = true
	}
	for name, more := range b.Totals {
		name = capitalized(name)
		if c.totals[name] == nil {
			c.totals[name] = map[explain.ID]totals{}
		}
		c.totals[name][id] = c.totals[name][id].plus(more)
	}
	for _, name := range b.Names {
		c.names[name] = id
	}
	for _, l := range b.Links {
		if l.Peer.Compare(l.Self) < 0 { // both ends report it
			l.Self, l.Peer = l.Peer, l.Self
		}
		c.links[l] = true
	}
	return nil
}

// Exited marks the end of a rank on the timeline.
func (c *Collector) Exited(id explain.ID, how string) {
	if c != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		at, process := microseconds(time.Since(c.epoch)), c.offsets[id.Job]+id.Rank
		c.write(encode([]event[any]{{Name: how, Phase: instant, Time: at, Process: process}}))
	}
}

// Close ends the timeline, and closes it if it is a file. It returns a remark if calls had to be
// left out of it.
func (c *Collector) Close() (remark string, err error) {
	if c == nil || c.timeline == nil {
		return "", nil
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	_, err = io.WriteString(c.timeline, strings.TrimSuffix(c.separator, ",\n")+arrayEnd)
	if file, ok := c.timeline.(io.Closer); ok {
		err = cmp.Or(err, file.Close())
	}
	if len(c.spent) > 0 {
		remark = fmt.Sprintf("the trace is full: of the later calls of %s, "+
			"it has only those that took %v or more", explain.Ranks(keys(c.spent)), longCall)
	}
	return remark, cmp.Or(c.err, err)
}
