package mpi_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

func listenAll(t *testing.T, server []*mpi.Comm) []*mpi.Listener {
	t.Helper()
	ctx, listeners := testkit.Context(t), make([]*mpi.Listener, len(server))
	testkit.Each(t, server, func(i int, c *mpi.Comm) (err error) {
		listeners[i], err = c.Listen(ctx, len(server)-1)
		return err
	})
	return listeners
}

// meetAt returns the server's intercommunicators, and the client's.
func meetAt(t *testing.T, listeners []*mpi.Listener, client []*mpi.Comm) [2][]*mpi.Comm {
	t.Helper()
	ctx, n := testkit.Context(t), len(listeners)
	inters := make([]*mpi.Comm, n+len(client))
	testkit.Each(t, inters, func(i int, _ *mpi.Comm) (err error) {
		if i < n {
			inters[i], err = listeners[i].Accept(ctx)
		} else {
			inters[i], err = client[i-n].Connect(ctx, 0, listeners[0].Port()+"\r\n")
		}
		return err
	})
	return [2][]*mpi.Comm{inters[:n], inters[n:]}
}

func connectJobs(t *testing.T, server, client []*mpi.Comm) [2][]*mpi.Comm {
	t.Helper()
	listeners := listenAll(t, server)
	defer listeners[len(listeners)-1].Close()
	return meetAt(t, listeners, client)
}

func allTalk(t *testing.T, groups ...[]*mpi.Comm) {
	t.Helper()
	ctx := testkit.Context(t)
	testkit.Each(t, slices.Concat(groups...), func(_ int, c *mpi.Comm) error {
		return errors.Join(testkit.Talk(ctx, c, 200<<10), testkit.Talk(ctx, c, 8))
	})
}

func allDerive(t *testing.T, comms []*mpi.Comm, f func(ctx context.Context, i int, c *mpi.Comm) (*mpi.Comm, error)) []*mpi.Comm {
	t.Helper()
	ctx, made := testkit.Context(t), make([]*mpi.Comm, len(comms))
	testkit.Each(t, comms, func(i int, c *mpi.Comm) (err error) {
		made[i], err = f(ctx, i, c)
		return err
	})
	return made
}

func allDisconnect(t *testing.T, groups ...[]*mpi.Comm) {
	t.Helper()
	ctx := testkit.Context(t)
	testkit.Each(t, slices.Concat(groups...), func(_ int, c *mpi.Comm) error { return c.Disconnect(ctx) })
}

func shapes(comms []*mpi.Comm) string {
	var text []string
	for _, c := range comms {
		if c == nil {
			text = append(text, "-")
		} else {
			text = append(text, fmt.Sprintf("%d/%d+%d", c.Rank(), c.Size(), c.RemoteSize()))
		}
	}
	return strings.Join(text, " ")
}

func wantShapes(t *testing.T, comms []*mpi.Comm, want string) {
	t.Helper()
	if got := shapes(comms); got != want {
		t.Fatalf("rank/size+remote: got %s, want %s", got, want)
	}
	allTalk(t, slices.DeleteFunc(slices.Clone(comms), func(c *mpi.Comm) bool { return c == nil }))
}

func TestConstructorsOnOneJob(t *testing.T) {
	worlds := testkit.Job(t, 5, nil)
	halves := allDerive(t, worlds, func(ctx context.Context, i int, c *mpi.Comm) (*mpi.Comm, error) { return c.Split(ctx, i%2, -i) })
	wantShapes(t, halves, "2/3+0 1/2+0 1/3+0 0/2+0 0/3+0")
	wantShapes(t, allDerive(t, worlds, func(ctx context.Context, i int, c *mpi.Comm) (*mpi.Comm, error) {
		return c.Split(ctx, []int{0, mpi.Undefined, 0, 7, 0}[i], 0)
	}), "0/3+0 - 1/3+0 0/1+0 2/3+0")
	wantShapes(t, allDerive(t, worlds, func(ctx context.Context, _ int, c *mpi.Comm) (*mpi.Comm, error) {
		return c.Subset(ctx, []int{3, 0, 4}, 1)
	}), "1/3+0 - - 0/3+0 2/3+0")
	for _, whole := range []func(*mpi.Comm, context.Context) (*mpi.Comm, error){
		(*mpi.Comm).Dup, (*mpi.Comm).SplitNode, (*mpi.Comm).Shrink,
		func(c *mpi.Comm, ctx context.Context) (*mpi.Comm, error) {
			return c.Session().Comm(ctx, mpi.PsetWorld, "library")
		},
	} {
		wantShapes(t, allDerive(t, worlds, func(ctx context.Context, _ int, c *mpi.Comm) (*mpi.Comm, error) { return whole(c, ctx) }),
			"0/5+0 1/5+0 2/5+0 3/5+0 4/5+0")
	}
	wantShapes(t, allDerive(t, halves, func(ctx context.Context, i int, c *mpi.Comm) (*mpi.Comm, error) {
		return c.Intercomm(ctx, 0, worlds[i], 3+i%2, 5)
	}), "2/3+2 1/2+3 1/3+2 0/2+3 0/3+2")
	if name := halves[1].Name(); name != "world/split(1)" {
		t.Errorf("named %q", name)
	}
	wantError(t, second(worlds[0].Subset(t.Context(), []int{1, 1}, 0)), mpi.ErrRank, "twice")
}

func TestConstructorsOnAnIntercommunicator(t *testing.T) {
	sides := connectJobs(t, testkit.Job(t, 3, nil), testkit.Job(t, 2, nil))
	inters := slices.Concat(sides[:]...)
	wantShapes(t, inters, "0/3+2 1/3+2 2/3+2 0/2+3 1/2+3")
	wantShapes(t, allDerive(t, inters, func(ctx context.Context, _ int, c *mpi.Comm) (*mpi.Comm, error) { return c.Dup(ctx) }), shapes(inters))
	wantShapes(t, allDerive(t, inters, func(ctx context.Context, i int, c *mpi.Comm) (*mpi.Comm, error) {
		return c.Split(ctx, []int{0, 1, 0, 2, 0}[i], -i)
	}), "1/2+1 - 0/2+1 - 0/1+2")
	wantShapes(t, allDerive(t, inters, func(ctx context.Context, i int, c *mpi.Comm) (*mpi.Comm, error) { return c.Merge(ctx, i < 3) }),
		"2/5+0 3/5+0 4/5+0 0/5+0 1/5+0")
}

func TestAHundredThousandCommunicatorsAtOnce(t *testing.T) {
	n := 100_000
	if testing.Short() || testkit.Race {
		n = 3000 // still past the 2,048 that a bitmap of ids allows
	}
	mpitest.Exec(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, comms := t.Context(), []*mpi.Comm{c}
		for i := range n {
			next, err := comms[i].Dup(ctx)
			noError(t, err)
			comms = append(comms, next)
		}
		for i := 0; i <= n && c.Rank() == 0; i += 97 {
			noError(t, mpi.SendValue(ctx, comms[i], i, 1, 0))
		}
		for i := n - n%97; i >= 0 && c.Rank() == 1; i -= 97 {
			if got, _, err := mpi.RecvValue[int](ctx, comms[i], 0, 0); got != i || err != nil {
				t.Fatalf("communicator %d delivered %d, %v", i, got, err)
			}
		}
	})
}

func TestFinalizeAfterDisconnectingAnySubsetOfThreeJobs(t *testing.T) {
	orders := [][]int{{}, {0}, {1}, {2}, {0, 1}, {1, 0}, {0, 2}, {2, 0}, {1, 2}, {2, 1}, {0, 1, 2}, {1, 0, 2}, {1, 2, 0}, {2, 1, 0}, {0, 2, 1}, {2, 0, 1}}
	if testing.Short() {
		orders = orders[2:4]
	}
	for _, order := range orders {
		t.Run(fmt.Sprint(order), func(t *testing.T) {
			hub := testkit.Job(t, 2, nil)
			var links [3][]*mpi.Comm
			for i := range links {
				sides := connectJobs(t, hub, testkit.Job(t, 1, nil))
				links[i] = slices.Concat(sides[:]...)
			}
			allTalk(t, links[:]...)
			for done, i := range order {
				allDisconnect(t, links[i])
				links[i] = nil
				allTalk(t, links[:]...)
				// Each of five ranks has its own job's table, and each link needs three more.
				if got, want := ch4.TakeCensus().Tables, 5+3*(2-done); got != want {
					t.Fatalf("%d tables, want %d", got, want)
				}
			}
		})
	}
}

func TestANewPeerInheritsNothingFromTheOneWhoseSlotItTakes(t *testing.T) {
	ctx, server, a := testkit.Context(t), testkit.Job(t, 1, nil), testkit.Job(t, 1, nil)
	old := connectJobs(t, server, a)
	allTalk(t, old[:]...)
	noError(t, old[0][0].Disconnect(ctx))
	next := connectJobs(t, server, testkit.Job(t, 1, nil))
	wantError(t, mpi.SendValue(ctx, old[0][0], 1, 0, 0), mpi.ErrClosed)
	wantError(t, mpi.SendValue(ctx, old[1][0], 1, 0, 0), mpi.ErrClosed)

	// Even a live connection cannot bring a packet for the old communicator to its successor.
	again, spare := connectJobs(t, server, a), connectJobs(t, server, a)
	noError(t, spare[0][0].Close())
	heir := connectJobs(t, server, a)
	noError(t, mpi.SendValue(ctx, spare[1][0], 1, 0, 0))
	allTalk(t, again[0], again[1], next[0], next[1])
	for _, c := range []*mpi.Comm{next[0][0], again[0][0], heir[0][0]} {
		if st, found, err := c.TryProbe(mpi.AnySource, mpi.AnyTag); found || err != nil {
			t.Errorf("found %+v, %v", st, err)
		}
	}
	wantError(t, mpi.SendValue(ctx, old[1][0], 1, 0, 0), mpi.ErrClosed)
}

func TestAJobIsMetAgainWhileItsReleaseIsUnderWay(t *testing.T) {
	server, client := testkit.Job(t, 2, nil), testkit.Job(t, 2, nil)
	listeners := listenAll(t, server)
	ctx, before := testkit.Context(t), ch4.TakeCensus()
	testkit.Each(t, slices.Concat(server, client), func(i int, c *mpi.Comm) (err error) {
		for round := range 5 * testkit.Repeats(200) {
			var inter *mpi.Comm
			if i < 2 {
				inter, err = listeners[i].Accept(ctx)
			} else {
				inter, err = c.Connect(ctx, 1, listeners[0].Port())
			}
			if err == nil && round%3 > 0 {
				err = testkit.Talk(ctx, inter, 40<<10*(round%3))
			}
			if err = errors.Join(err, inter.Close()); err != nil {
				return fmt.Errorf("round %d: %w", round, err)
			}
		}
		return nil
	})
	if !testkit.Eventually(func() bool { return ch4.TakeCensus().Tables == before.Tables }) {
		t.Errorf("%+v, and before %+v", ch4.TakeCensus(), before)
	}
}

func TestJobsThatMeetThroughAThirdReachEachOther(t *testing.T) {
	merge := func(sides [2][]*mpi.Comm) []*mpi.Comm {
		return allDerive(t, slices.Concat(sides[:]...), func(ctx context.Context, _ int, c *mpi.Comm) (*mpi.Comm, error) {
			defer c.Close()
			return c.Merge(ctx, false)
		})
	}
	// The second job is only partly known: one of its ranks stays out.
	partly := testkit.Job(t, 2, nil)
	ab := merge(connectJobs(t, testkit.Job(t, 2, nil), []*mpi.Comm{partly[1].Session().Self()}))
	abc := merge(connectJobs(t, ab, testkit.Job(t, 2, nil)))
	wantShapes(t, abc, "0/5+0 1/5+0 2/5+0 3/5+0 4/5+0")
	allDisconnect(t, ab, abc)
	if tables := ch4.TakeCensus().Tables; tables != 6 {
		t.Errorf("%d tables in 6 ranks", tables)
	}
}

func TestAProcessMayConnectToItself(t *testing.T) {
	world := testkit.Job(t, 1, nil)
	sides := connectJobs(t, world, []*mpi.Comm{world[0].Session().Self()})
	allTalk(t, sides[:]...)
}

func TestABadPortIsRefusedAtOnceOnEveryRank(t *testing.T) {
	server, client := testkit.Job(t, 1, nil), testkit.Job(t, 2, nil)
	ctx, listeners, closed := testkit.Context(t), listenAll(t, server), listenAll(t, server)[0]
	noError(t, closed.Close())
	good := string(listeners[0].Port())
	if len(good) > 255 || strings.ContainsAny(good, " \t\n") {
		t.Errorf("the port is %q", good)
	}
	otherSecret := []byte(good)
	otherSecret[12] ^= 1
	for _, port := range []string{"", "tag#0$port#1$", good[:len(good)-3], string(otherSecret), good + good, string(closed.Port())} {
		testkit.Each(t, client, func(_ int, c *mpi.Comm) error {
			if _, err := c.Connect(ctx, 1, mpi.Port(port)); !errors.Is(err, mpi.ErrPort) {
				return fmt.Errorf("%q: %v", port, err) //nolint:errorlint // it may be nil
			}
			return nil
		})
	}
	wantError(t, second(closed.Accept(ctx)), mpi.ErrClosed)
	sides := meetAt(t, listeners, client)
	allTalk(t, sides[:]...)
}

func TestTheRootsDeadlineEndsAcceptAndConnectWithoutHarm(t *testing.T) {
	server, client := testkit.Job(t, 2, nil), testkit.Job(t, 2, nil)
	ctx, listeners := testkit.Context(t), listenAll(t, server)
	allTalk(t, server, client)
	for _, call := range []func(context.Context, int) (*mpi.Comm, error){
		func(ctx context.Context, rank int) (*mpi.Comm, error) { return listeners[rank].Accept(ctx) },
		func(ctx context.Context, rank int) (*mpi.Comm, error) {
			return client[rank].Connect(ctx, 1, listeners[0].Port())
		},
	} {
		testkit.Each(t, []context.Context{ctx, expired(t)}, func(rank int, ctx context.Context) error {
			if _, err := call(ctx, rank); !errors.Is(err, context.DeadlineExceeded) {
				return fmt.Errorf("got %v", err) //nolint:errorlint // it may be nil
			}
			return nil
		})
	}
	sides := meetAt(t, listeners, client)
	allTalk(t, sides[0], sides[1])
}

func TestDisconnectReportsLeaksAndWaitsForWhatCanFinish(t *testing.T) {
	ctx := testkit.Context(t)
	sides := connectJobs(t, testkit.Job(t, 1, nil), testkit.Job(t, 1, nil))
	a, b := sides[0][0], sides[1][0]
	in := make([]byte, rendezvousBytes)
	reqs := []mpi.Request{mpi.Irecv(a, in, 0, 1), mpi.Irecv[int](a, nil, 0, 2), mpi.Isend(a, make([]byte, rendezvousBytes), 0, 3)}
	left := make(chan error)
	go func() { left <- a.Disconnect(ctx) }()
	noError(t, errors.Join(mpi.Send(ctx, b, testkit.Pattern(len(in), 1), 0, 1), second(b.Probe(ctx, 0, 3))))
	wantError(t, b.Disconnect(ctx), mpi.ErrRequest, "message from rank 0 tag 3 on world/connect")
	wantError(t, <-left, mpi.ErrRequest, "recv request from rank 0 tag 2 on world/accept", "send request to rank 0 tag 3")
	if _, err := reqs[0].Wait(ctx); err != nil || !bytes.Equal(in, testkit.Pattern(len(in), 1)) {
		t.Errorf("the matched receive: %v", err)
	}
	wantError(t, mpi.WaitAll(ctx, reqs, nil), mpi.ErrClosed)
}

func TestDisconnectReportsLeaksAfterThePeerHasLeft(t *testing.T) {
	ctx := testkit.Context(t)
	sides := connectJobs(t, testkit.Job(t, 1, nil), testkit.Job(t, 1, nil))
	a, b := sides[0][0], sides[1][0]
	recv := mpi.Irecv[int](a, nil, 0, 2)
	noError(t, b.Disconnect(ctx))
	<-recv.Done()
	wantError(t, a.Disconnect(ctx), mpi.ErrRequest, "recv request from rank 0 tag 2 on world/accept")
	wantError(t, second(recv.Wait(ctx)), mpi.ErrClosed)
}

func TestNamesAreFoundAndVanishWithTheirOwner(t *testing.T) {
	for place, folder := range map[string]string{"host": "", "folder": t.TempDir()} {
		t.Run(place, func(t *testing.T) {
			t.Setenv("METHANE_NAMES", folder)
			ctx, owner, other := testkit.Context(t), testkit.Job(t, 1, nil), testkit.Job(t, 1, nil)[0].Session()
			name, port := fmt.Sprint("a name/with $ odd text ", rand.Int()), listenAll(t, owner)[0].Port()
			wantError(t, second(other.Lookup(expired(t), name)), context.DeadlineExceeded)
			found := make(chan mpi.Port)
			go func() {
				port, _ := other.Lookup(ctx, name)
				found <- port
			}()
			noError(t, owner[0].Session().Publish(ctx, name, port))
			if got := <-found; got != port {
				t.Errorf("found %q", got)
			}
			wantError(t, other.Publish(ctx, name, port), mpi.ErrPort, "already published")
			noError(t, owner[0].Session().Close(ctx))
			wantError(t, second(other.Lookup(expired(t), name)), context.DeadlineExceeded)
			wantError(t, second(other.World().Connect(ctx, 0, port)), mpi.ErrPort)
			noError(t, errors.Join(other.Publish(ctx, name, port), other.Unpublish(name)))
			if left, _ := os.ReadDir(folder); len(left) > 0 {
				t.Errorf("left %v", left)
			}
		})
	}
}

func TestASessionLeavesNothingBehind(t *testing.T) {
	cycle := func(t *testing.T) {
		sides := connectJobs(t, testkit.Job(t, 2, nil), testkit.Job(t, 2, nil))
		allTalk(t, sides[:]...)
	}
	t.Run("first", cycle) // the netpoller and the fabric's library stay
	before := testkit.Held()
	t.Run("second", cycle)
	noError(t, testkit.Settle(before))
}
