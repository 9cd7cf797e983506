package construct_test

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/chaos"
)

// A brittle transport fails to make some links, and breaks others after a few packets.
type brittle struct {
	netmod.Transport
	random *rand.Rand
	odds   int
}

func brittleNetwork(seed uint64, odds int) *netmod.Driver {
	driver, opened := chaos.New(seed), new(atomic.Uint64)
	open := driver.Open
	driver.Open = func(cfg netmod.Config) (netmod.Transport, error) {
		t, err := open(cfg)
		return &brittle{t, rand.New(rand.NewPCG(seed, opened.Add(1))), odds}, err
	}
	return &driver
}

func (b *brittle) NewLink(sink netmod.Sink) (netmod.Link, netmod.Address, error) {
	switch b.random.IntN(b.odds) {
	case 0:
		return nil, netmod.Address{}, errors.New("no link can be had")
	case 1, 2:
		sink = &doomedSink{sink, b.random.IntN(2 * calls)}
	}
	return b.Transport.NewLink(sink)
}

type doomedSink struct {
	netmod.Sink
	packetsLeft int
}

func (s *doomedSink) Packet(h netmod.Head, body []byte) bool {
	if s.packetsLeft--; s.packetsLeft >= 0 {
		return s.Sink.Packet(h, body)
	}
	s.Fail(errors.New("the cable is cut"))
	return true
}

const calls = 4

// A mishap is what one rank does in place of, or during, one of the calls.
type mishap int

const (
	nothing mishap = iota
	givesUp
	closes
	finalizes
	givesUpAndFinalizes
	dies
)

// A script is what a seed has the ranks do. Even calls are Agree, and odd ones Shrink.
type script struct {
	dissenter [calls]int // it may be no rank
	mishaps   []mishap   // by rank
	at        []int      // the call
	after     []time.Duration
}

func newScript(seed uint64, ranks int, possible ...mishap) script {
	random := rand.New(rand.NewPCG(seed, 0))
	s := script{mishaps: make([]mishap, ranks), at: make([]int, ranks), after: make([]time.Duration, ranks)}
	for call := range calls {
		s.dissenter[call] = random.IntN(2 * ranks)
	}
	for _, rank := range random.Perm(ranks)[:2] {
		s.mishaps[rank], s.at[rank] = possible[random.IntN(len(possible))], random.IntN(calls)
		s.after[rank] = time.Duration(random.IntN(1000)) * time.Microsecond
		if s.mishaps[rank] == givesUp { // after the last call it would finalize too
			s.at[rank] %= calls - 1
		}
	}
	return s
}

const failed = "error"

// play returns this rank's answer to each call that it made. That of a Shrink is its world ranks.
func (s script) play(ctx context.Context, c *mpi.Comm, die func()) (answers []string, _ error) {
	me := c.Rank()
	for call := range calls {
		mishap, limited := nothing, ctx
		if s.at[me] == call {
			mishap = s.mishaps[me]
		}
		switch mishap {
		case closes:
			return answers, c.Close()
		case finalizes:
			return answers, c.Session().Close(ctx)
		case givesUp, givesUpAndFinalizes:
			var cancel func()
			limited, cancel = context.WithTimeout(ctx, s.after[me])
			defer cancel()
		case dies:
			time.AfterFunc(s.after[me], die)
			defer time.Sleep(testkit.Deadline)
		case nothing:
		}
		answer, err := ask(limited, c, call, s.dissenter[call] != me)
		if ctx.Err() != nil {
			return nil, fmt.Errorf("call %d hangs: %w", call, err)
		} else if err != nil {
			answer = failed
		}
		answers = append(answers, answer)
		if mishap == givesUpAndFinalizes {
			return answers, c.Session().Close(ctx)
		}
	}
	return answers, nil
}

func ask(ctx context.Context, c *mpi.Comm, call int, vote bool) (string, error) {
	if call%2 == 0 {
		agreed, err := c.Agree(ctx, vote)
		return fmt.Sprint(agreed), err
	}
	team, err := c.Shrink(ctx)
	if err != nil {
		return "", err
	}
	var members strings.Builder
	for rank := range team.Size() {
		in, err := team.Group().Translate(c.Group(), rank)
		if err != nil {
			return "", err
		}
		fmt.Fprint(&members, in[0])
	}
	return members.String(), team.Close()
}

// judge checks that there is one answer to each call, and that it leaves out nobody but the dead.
func (s script) judge(t *testing.T, answers [][]string, soundNetwork bool) {
	t.Helper()
	mustAnswer := soundNetwork && !slices.ContainsFunc(s.mishaps, func(m mishap) bool { return m > givesUp && m < dies })
	for call := range calls {
		agreed := ""
		for rank, all := range answers {
			switch {
			case call >= len(all):
			case all[call] == failed && mustAnswer && s.mishaps[rank] == nothing:
				t.Errorf("rank %d fails in call %d", rank, call)
			case all[call] == failed:
			case agreed != "" && all[call] != agreed:
				t.Errorf("call %d has two answers", call)
			default:
				agreed = all[call]
			}
		}
		if agreed == "false" && s.dissenter[call] >= len(answers) {
			t.Errorf("nobody voted against call %d", call)
		}
		for rank, mishap := range s.mishaps {
			leftOut := mishap != dies && call >= len(answers[rank]) || agreed == "true" && s.dissenter[call] == rank ||
				call%2 == 1 && !strings.Contains(agreed, fmt.Sprint(rank))
			if agreed != "" && leftOut && (mishap != dies || call < s.at[rank]) {
				t.Errorf("call %d leaves out rank %d", call, rank)
			}
		}
	}
	if t.Failed() {
		t.Logf("%+v gave %q", s, answers)
	}
}

func TestAgreementLeavesOutNoRankThatLives(t *testing.T) {
	for seed := range 6 * testkit.Seeds(400) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			ranks := 2 + int(seed%4)
			s := newScript(seed, ranks, nothing, nothing, nothing, givesUp, closes, finalizes, givesUpAndFinalizes)
			var network *netmod.Driver
			if seed%3 != 0 {
				network = brittleNetwork(seed, 2*ranks*ranks)
			}
			t.Parallel()
			ctx, answers := testkit.Context(t), make([][]string, ranks)
			testkit.Each(t, testkit.Job(t, ranks, network), func(rank int, c *mpi.Comm) (err error) {
				answers[rank], err = s.play(ctx, c, nil)
				return err
			})
			s.judge(t, answers, network == nil)
		})
	}
}

func TestAgreementHasOneAnswerWhileRanksDieAndLeave(t *testing.T) {
	const ranks, folderVar = 4, "ANSWERS_FOLDER"
	for seed := range testkit.Seeds(400) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			if os.Getenv(folderVar) == "" {
				t.Setenv(folderVar, t.TempDir())
			}
			if seed%2 == 1 {
				t.Setenv("METHANE_SHM", "0")
				t.Setenv("METHANE_NETMOD", "tcp")
			}
			fileOf := func(rank int) string { return filepath.Join(os.Getenv(folderVar), fmt.Sprint(rank)) }
			s := newScript(seed, ranks, dies, dies, dies, dies, givesUp, closes, givesUpAndFinalizes)
			mpitest.Exec(t, ranks, func(t testing.TB, c *mpi.Comm) {
				file := fileOf(c.Rank())
				ctx, cancel := context.WithTimeout(t.Context(), testkit.Deadline)
				defer cancel()
				answers, err := s.play(ctx, c, func() { mpitest.Crash(t) })
				if err = errors.Join(err, os.WriteFile(file, []byte(strings.Join(answers, " ")), 0o600)); err != nil {
					t.Error(err)
				}
			})
			answers := make([][]string, ranks)
			for rank := range answers {
				text, _ := os.ReadFile(fileOf(rank)) // the dead leave none
				answers[rank] = strings.Fields(string(text))
			}
			s.judge(t, answers, true)
		})
	}
}

func TestAgreementNamesTheRankThatIsMissing(t *testing.T) {
	ctx := testkit.Context(t)
	testkit.Each(t, testkit.Job(t, 3, nil), func(rank int, c *mpi.Comm) error {
		if rank == 1 {
			return c.Close()
		}
		if _, err := c.Shrink(ctx); !errors.Is(err, mpi.ErrClosed) || !strings.Contains(err.Error(), "no word from rank 1") {
			return errors.Join(errors.New("rank 1 is not blamed"), err)
		}
		return nil
	})
}

func TestAgreeDoesNotPassForShrink(t *testing.T) {
	ctx := testkit.Context(t)
	testkit.Each(t, testkit.Job(t, 3, nil), func(rank int, c *mpi.Comm) error {
		if _, err := ask(ctx, c, rank, true); !errors.Is(err, mpi.ErrMismatch) {
			return errors.Join(errors.New("no mismatch"), err)
		}
		return nil
	})
}
