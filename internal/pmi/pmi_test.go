package pmi

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/methane/methane/internal/explain"
)

func TestLocalRanksExchangeValues(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var ranks sync.WaitGroup
	for _, job := range Local(3) {
		ranks.Go(func() {
			next := (job.Rank() + 1) % job.Size()
			err := errors.Join(job.Put("k", fmt.Sprint(job.Rank())), job.Barrier(ctx))
			if got, getErr := job.Get(next, "k"); err != nil || got != fmt.Sprint(next) {
				t.Errorf("got %q, %v, %v", got, err, getErr)
			}
			if _, err := job.Get(next, "other"); !errors.Is(err, errNoKey) {
				t.Errorf("a missing key gave %v", err)
			}
			if job.Rank() == 2 {
				if err := job.Leave(); err != nil || job.Put("k", "") == nil {
					t.Errorf("Leave gave %v, or Put works after it", err)
				}
			} else if err := job.Barrier(ctx); err == nil || !strings.Contains(err.Error(), "rank 2 has left") {
				t.Errorf("a barrier without rank 2 gave %v", err)
			}
		})
	}
	ranks.Wait()
}

func TestLaunchersTellTheLocalRanks(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		period := make([]int, 1+random.IntN(12))
		for i := range period {
			period[i] = random.IntN(3)
		}
		nodes := slices.Repeat(period, 3)[:len(period)+random.IntN(2*len(period))]
		mapping := formatMapping(period)
		for rank, node := range nodes {
			var want []int
			for other := range nodes {
				if nodes[other] == node {
					want = append(want, other)
				}
			}
			if got := localRanks(mapping, rank, len(nodes)); !slices.Equal(got, want) {
				t.Fatalf("%s: rank %d of %d is with %v, want %v", mapping, rank, len(nodes), got, want)
			}
			if list := formatLocalRanks(nodes)[node]; !slices.Equal(parseRanks(list, len(nodes)), want) {
				t.Fatalf("%q does not list %v", list, want)
			}
		}
	}
	for _, unknown := range []string{"", "(vector)", "(vector,(0,0,1))", "(vector,[(0,1,1)]x2)", "(vector,(0,2,1),3)"} {
		if got := localRanks(unknown, 0, 4); got != nil {
			t.Errorf("%q gave %d", unknown, got)
		}
	}
	for list, want := range map[string][]int{"3,0,1": {0, 1, 3}, "": nil, "0,4": nil, "-1": nil, "0-3,0-3": nil, "a": nil} {
		if got := parseRanks(list, 4); !slices.Equal(got, want) {
			t.Errorf("%q gave %v, want %v", list, got, want)
		}
	}
}

// A recorder is a Launcher that notes what it is asked.
type recorder struct {
	replies []string
	cmds    []Cmd
	port    string
}

func (r *recorder) SendPMI(rank int, lines string) {
	r.replies = append(r.replies, fmt.Sprint(rank, " ", strings.TrimSpace(lines)))
}

func (*recorder) Abort(int, int, string, bool) bool { return false }
func (*recorder) SetConnection(int, Connection)     {}
func (*recorder) Record(int, string) error          { return nil }
func (*recorder) Finalized(int)                     {}

func (r *recorder) Spawn(_ int, cmds []Cmd, port string, _, _ func(error)) func() {
	r.cmds, r.port = cmds, port
	return func() {}
}

func newTestServer() (*Server, *recorder) {
	r := &recorder{}
	return NewServer(Layout{Name: "job", Nodes: []int{0, 1}, Programs: []int{0, 1}, Universe: 8}, r), r
}

const standardSpawn = "mcmd=spawn\nnprocs=2\nexecname=./a b\ntotspawns=1\nspawnssofar=1\narg1=x=1 +\nargcnt=1\n" +
	"preput_num=1\npreput_key_0=PARENT_ROOT_PORT_NAME\npreput_val_0=tag#0$\ninfo_num=1\ninfo_key_0=hosts\ninfo_val_0=a,b\nendcmd"

func TestServerSpeaksStandardPMI(t *testing.T) {
	s, r := newTestServer()
	for _, step := range []struct {
		rank          int
		request, want string
	}{
		{1, "cmd=init pmi_version=2 pmi_subversion=0", "1 cmd=response_to_init pmi_version=1 pmi_subversion=1 rc=-1"},
		{1, "cmd=get_appnum", "1 cmd=appnum rc=0 appnum=1"},
		{1, "cmd=get_universe_size", "1 cmd=universe_size rc=0 size=8"},
		{0, "cmd=get kvsname=job key=PMI_process_mapping", "0 cmd=get_result rc=0 value=(vector,(0,2,1))"},
		{0, "cmd=put  value=a=b key=k kvsname=job", "0 cmd=put_result rc=0"},
		{0, "cmd=barrier_in", ""},
		{1, "cmd=barrier_in", "0 cmd=barrier_out rc=0,1 cmd=barrier_out rc=0"},
		{1, "cmd=get kvsname=job key=k", "1 cmd=get_result rc=0 value=a=b"},
		{1, "cmd=get kvsname=job key=j", "1 cmd=get_result rc=-1 msg=no+such+key"},
		{0, standardSpawn, ""},
	} {
		r.replies = nil
		for line := range strings.SplitSeq(step.request, "\n") {
			if err := s.Handle(step.rank, line); err != nil {
				t.Fatal(err)
			}
		}
		if got := strings.Join(r.replies, ","); got != step.want {
			t.Errorf("%s: got %q, want %q", step.request, got, step.want)
		}
	}
	if got, want := fmt.Sprintf("%v %s", r.cmds, r.port), "[{./a b [x=1 +] []  [a b] 2}] tag#0$"; got != want {
		t.Errorf("spawned %s, want %s", got, want)
	}
}

func TestBarrierCountsARankThatDiedInIt(t *testing.T) {
	s, r := newTestServer()
	err := s.Handle(0, "cmd=barrier_in")
	s.Exited(0, errors.New("died"))
	err = errors.Join(err, s.Handle(1, "cmd=barrier_in"), s.Handle(1, "cmd=barrier_in"))
	if got, want := r.replies[1:], []string{"1 cmd=barrier_out rc=0", "1 cmd=barrier_out rc=-1 msg=died"}; err != nil || !slices.Equal(got, want) {
		t.Errorf("got %q, %v; want %q", got, err, want)
	}
}

// An answering launcher plays a rank that replies to each question as the test says.
type answering struct {
	recorder
	reply func(question message)
}

func (a *answering) SendPMI(_ int, line string) {
	if question := parseMessage(line); question["question"] != "" {
		a.reply(question)
	}
}

func TestAQuestionEndsWithItsAnswerOrWithTheRank(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	rank := &answering{}
	s := NewServer(Layout{Nodes: []int{0}}, rank)
	send := func(lines ...string) {
		for _, line := range lines {
			if err := s.Handle(0, line); err != nil {
				t.Error(err)
			}
		}
	}
	for _, c := range []struct {
		reply func(question message)
		calls int
		why   explain.Absence
	}{
		{func(q message) { send(answerTo(q, `{"MoreCalls": 3}`)) }, 3, ""},
		{func(q message) { send(answerTo(q, string(explain.Stopped))) }, 0, explain.Stopped},
		{func(q message) { send(answerTo(q, "{")) }, 0, explain.Silent},
		{func(message) { send("cmd=finalize") }, 0, explain.Finalized},
		{func(message) { s.Exiting(0) }, 0, explain.Exited},
	} {
		send("cmd=init pmi_version=1", "cmd=barrier_in pid=7", "cmd=warn_me")
		replied := make(chan struct{}, 1)
		rank.reply = func(question message) {
			if question["cmd"] == "inspect" {
				c.reply(question)
			}
			replied <- struct{}{}
		}
		warned := s.Warn(Warning{})
		<-replied
		if state, why := s.Inspect(ctx, 0); state.MoreCalls != c.calls || why != c.why || ctx.Err() != nil {
			t.Fatalf("got %+v and %q, want %d calls and %q", state, why, c.calls, c.why)
		}
		<-replied
		if gone := c.why == explain.Finalized || c.why == explain.Exited; gone != (len(warned[0]) == 1) {
			t.Errorf("for a rank that %s, the warning has %d answers", c.why, len(warned[0]))
		}
	}
}

func FuzzServer(f *testing.F) {
	f.Add("cmd=init pmi_version=1\ncmd=put key=k value=v\ncmd=barrier_in process=1@1\ncmd=get key=k\ncmd=finalize")
	f.Add(standardSpawn)
	f.Add("cmd=answer question=-1\ncmd=answer question=7\ncmd=records {")
	f.Add("mcmd=spawn\nid=1\nargcnt=99999999999\nendcmd\ncmd=spawn_kill id=1")
	f.Add("cmd=abort exitcode=x message=%zz")
	f.Fuzz(func(t *testing.T, requests string) {
		s, r := newTestServer()
		for line := range strings.SplitSeq(requests, "\n") {
			if s.Handle(0, line) != nil {
				break
			}
		}
		s.Exited(1, errors.New("gone"))
		for _, reply := range r.replies {
			if !strings.HasPrefix(reply, "0 cmd=") {
				t.Errorf("replied %q", reply)
			}
		}
	})
}

func FuzzMapping(f *testing.F) {
	f.Add("(vector,(0,4,2),(4,1,1))", uint16(3), uint16(9))
	f.Add("(vector,(0,1048576,1048576))", uint16(0), uint16(0))
	f.Fuzz(func(t *testing.T, mapping string, rank, others uint16) {
		size := int(rank) + int(others) + 1
		if n := len(localRanks(mapping, int(rank), size)); n < 0 || n > size {
			t.Errorf("%d of %d ranks are local", n, size)
		}
	})
}
