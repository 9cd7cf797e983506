package trace

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"github.com/methane/methane/av"
	"github.com/methane/methane/internal/explain"
)

func TestPastItsBudgetARankRecordsOnlyLongCalls(t *testing.T) {
	const budget, calls = 1500, 5000
	recorder.wanted = 0
	var timeline bytes.Buffer
	c := NewCollector(&timeline)
	c.AddJob(0, 1, func(int) string { return "here" })
	stop, err := Start(encode(settings{Epoch: time.Now(), Budget: budget}), av.Name{}, func(data string) {
		if err := c.Add(explain.ID{}, data); err != nil || strings.Count(data, `"ph"`) > batchEvents {
			t.Errorf("a batch of %d bytes: %v", len(data), err)
		}
	})
	if err != nil {
		t.Fatal(err)
	}
	for range calls {
		Mark(Call{Name: "Isend", Bytes: 1})
	}
	span := Begin(Call{Name: "Recv"})
	if Wanted(Within(t.Context())) || !Wanted(t.Context()) {
		t.Error("only the outermost call is to be recorded")
	}
	time.Sleep(longCall)
	span.End()
	stop()

	remark, err := c.Close()
	text := timeline.String()
	if err != nil || !json.Valid(timeline.Bytes()) || !strings.Contains(remark, "rank 0") || On() {
		t.Errorf("remark %q, error %v, timeline %.200s", remark, err, text)
	}
	if n := strings.Count(text, "Isend"); n != budget || !strings.Contains(text, "Recv") {
		t.Errorf("the timeline has %d short calls, and ends with %s", n, text[len(text)-200:])
	}
	if stats := strings.Join(strings.Fields(c.Stats()), " "); !strings.Contains(stats, "Isend 5000 5000") {
		t.Error(stats)
	}
}

// Fresh memory means page faults, which change how threads take turns.
func TestCountingACallAllocatesNothing(t *testing.T) {
	stop, err := Start(encode(settings{Epoch: time.Now()}), av.Name{}, func(string) {})
	if err != nil {
		t.Fatal(err)
	}
	defer stop()
	allocations := testing.AllocsPerRun(1000, func() {
		send, recv := Begin(Call{Name: "Send"}), Begin(Call{Name: "Recv"})
		Mark(Call{Name: "Isend"})
		send.End()
		recv.Matched(1, 2, 8)
		recv.End()
	})
	if allocations != 0 || len(recorder.rows) != 2 {
		t.Errorf("%v allocations, and %d rows for two calls at a time", allocations, len(recorder.rows))
	}
}

func TestTransportsAreGivenByTheRanksTheyJoin(t *testing.T) {
	c := NewCollector(nil)
	for _, l := range []struct {
		a, b      int
		transport string
	}{{0, 1, "shm"}, {2, 3, "shm"}, {3, 4, "shm"}, {0, 2, "tcp"}, {1, 2, "tcp"}} {
		for range 2 {
			self := av.Name{Rank: int32(l.a)}
			records := batch[any]{Names: []av.Name{self}, Links: []link{{self, av.Name{Rank: int32(l.b)}, l.transport}}}
			if err := c.Add(explain.ID{Rank: l.a}, encode(records)); err != nil {
				t.Fatal(err)
			}
			l.a, l.b = l.b, l.a
		}
	}
	const want = "shm: 1 connection among ranks 0-1\nshm: 2 connections among ranks 2-4\ntcp: 2 connections among ranks 0-2\n"
	if _, got, _ := strings.Cut(c.Stats(), "\n"); got != want {
		t.Errorf("got:\n%swant:\n%s", got, want)
	}
}

func FuzzRecordsKeepTheTimelineValid(f *testing.F) {
	for _, seed := range []string{`{"Events":[{"name":"Send"}],"Totals":{"Send":{"Calls":1,"Waiting":5}}}`, `{"Events":[ ]}`, `{"Events":"text"}`, `{"Links":[{}]}`, `{`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, data string) {
		var timeline bytes.Buffer
		c := NewCollector(&timeline)
		c.AddJob(0, 1, func(int) string { return "here" })
		_ = c.Add(explain.ID{}, data) // most are refused
		c.Stats()
		if _, err := c.Close(); err != nil || !json.Valid(timeline.Bytes()) {
			t.Errorf("%v: %s", err, &timeline)
		}
	})
}
