package conn

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/av"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/shmmod"
)

// seeded runs a test once for each of some seeds.
func seeded(t *testing.T, test func(*testing.T, *rand.Rand)) {
	seeds := uint64(100)
	if testing.Short() {
		seeds = 12
	}
	for seed := range seeds {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { test(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

// together runs the steps at about the same time, each after a random delay.
func together(random *rand.Rand, steps ...func()) {
	var all sync.WaitGroup
	for _, step := range steps {
		delay := time.Duration(random.IntN(3)*random.IntN(500)) * time.Microsecond
		all.Go(func() {
			time.Sleep(delay)
			step()
		})
	}
	all.Wait()
}

func TestSimultaneousCallsMakeOneLinkForEachPair(t *testing.T) {
	const size, packets = 4, 10
	seeded(t, func(t *testing.T, random *rand.Rand) {
		cfg := job(1, size)
		var peers []*fakePeer
		var calls []func()
		for rank := range size {
			n := start(t, cfg, rank)
			for other := range size {
				if other != rank {
					p := n.peer(n.world, other)
					peers, calls = append(peers, p), append(calls, func() { p.send(packets) })
				}
			}
		}
		together(random, calls...)
		for _, p := range peers {
			p.node.await("the packets", func() bool { return p.got == packets && p.State() == Connected })
			p.node.do(func() {
				if p.links != 1 || p.Process().PID == 0 {
					t.Errorf("%d links to %+v", p.links, p.Process())
				}
			})
		}
	})
}

// Two jobs exchange packets, and leave at random moments: each releases the other or finalizes.
func TestGoodbyesInAnyOrderDeliverEveryPacket(t *testing.T) {
	seeded(t, func(t *testing.T, random *rand.Rand) {
		nodes := [2]*node{start(t, job(1, 1), 0), start(t, job(2, 1), 0)}
		var groups [2]av.Group
		var peers [2]*fakePeer
		var packets [2]int
		var final [2]bool
		var leave []func()
		for i, n := range nodes {
			groups[i], peers[i] = n.meet(nodes[1-i])
			packets[i], final[i] = random.IntN(2)*random.IntN(3000), random.IntN(2) == 0
			leave = append(leave, func() {
				n.do(func() {
					if final[i] {
						n.Finalize()
					}
					n.Release(groups[i])
				})
			})
		}
		peers[random.IntN(2)].send(0)
		for i, p := range peers {
			p.awaitState(Connected)
			p.send(packets[i])
		}
		together(random, leave...)
		for i, n := range nodes {
			n.await("the goodbye", func() bool { return n.Settled(groups[i]) })
			n.do(func() {
				p := peers[i]
				if p.got != uint64(packets[1-i]) {
					t.Errorf("%d of %d packets came", p.got, packets[1-i])
				}
				// A process that finalizes may have said an ordinary goodbye just before.
				if !p.GoneFor(0) || p.Dead() || !errors.Is(p.Err(), ErrClosed) && (!final[1-i] || !errors.Is(p.Err(), ErrFinalized)) {
					t.Errorf("the peer is dead: %v, with %v", p.Dead(), p.Err())
				}
				if tables, _ := n.Count(); tables != 1 || !n.Finalized() {
					t.Errorf("%d tables are left, and %v", tables, n.active)
				}
			})
		}
	})
}

func TestAJobThatIsStillHeldCanBeMetAgainAfterAGoodbye(t *testing.T) {
	a, b := start(t, job(1, 1), 0), start(t, job(2, 1), 0)
	_, toB := a.meet(b)
	for round := 1; round <= 3; round++ {
		group, toA := b.meet(a)
		var made uint64
		a.do(func() { made = a.Tick() })
		toB.send(1)
		b.await("the packet", func() bool { return toA.got == 1 })
		a.do(func() {
			if toB.GoneFor(made) || toB.links != round {
				t.Errorf("link %d, in round %d: %v", toB.links, round, toB.Err())
			}
		})
		b.do(func() { b.Release(group) })
		b.await("the goodbye", func() bool { return b.Settled(group) })
		a.await("the goodbye", func() bool { return toB.State() == Idle && toB.GoneFor(made) && !toB.GoneForGood() })
	}
	// Without a new meeting the call is turned away, which is no failure.
	var made uint64
	a.do(func() {
		made = a.Tick()
		toB.Connect()
	})
	a.await("the refusal", func() bool { return toB.GoneFor(made) && errors.Is(toB.Err(), ErrClosed) })
}

func awaitDeath(p *fakePeer) {
	p.node.t.Helper()
	p.node.await("the failure", p.GoneForGood)
	p.node.do(func() {
		_, conns := p.node.Count()
		if !p.Dead() || !errors.Is(p.Err(), fault.ProcFailed) || p.State() != Idle || p.link != nil || conns != 0 {
			p.node.t.Errorf("dead: %v, in state %d, with %v", p.Dead(), p.State(), p.Err())
		}
		noError(p.node.t, p.ConfirmDeath(p.Err()))
	})
}

func TestADeathAfterTheHandshakeIsNoticedInEveryState(t *testing.T) {
	for state, hold := range map[State]func(ours, theirs *fakePeer){
		Connected: func(_, _ *fakePeer) {},
		Flushing:  func(ours, _ *fakePeer) { ours.stalled, ours.traffic.Backlog = true, 1 },
		Draining:  func(_, theirs *fakePeer) { theirs.stalled, theirs.traffic.Backlog = true, 1 },
		Drained:   func(_, theirs *fakePeer) { theirs.traffic.Transfers = 1 },
	} {
		t.Run(fmt.Sprint("state ", state), func(t *testing.T) {
			survivor, victim := start(t, job(1, 1), 0), start(t, job(2, 1), 0)
			_, ours := survivor.meet(victim)
			group, theirs := victim.meet(survivor)
			ours.send(0)
			ours.awaitState(Connected)
			theirs.awaitState(Connected)
			theirs.send(5)
			survivor.do(func() { victim.do(func() { hold(ours, theirs) }) })
			if state > Connected {
				victim.do(func() { victim.Release(group) })
				survivor.do(survivor.Finalize)
			}
			ours.awaitState(state)
			victim.kill()
			awaitDeath(ours)
			if ours.got != 5 {
				t.Errorf("%d of the packets that were sent before the death came", ours.got)
			}
		})
	}
}

// In these states the victim is a script, since a manager would not stay in them.
func TestADeathBeforeTheEndOfTheHandshakeIsNoticed(t *testing.T) {
	begin := func(t *testing.T) (Config, *fakePeer) {
		cfg := job(1, 2)
		n := start(t, cfg, 0)
		return cfg, n.peer(n.world, 1)
	}
	t.Run("idle", func(t *testing.T) {
		_, p := begin(t)
		p.send(1)
		awaitDeath(p)
	})
	t.Run("dialing", func(t *testing.T) {
		cfg, p := begin(t)
		calls := make(chan *control.Conn, 1)
		listener, err := control.Listen(cfg.Secret.For(1), zap.NewNop(), func(c *control.Conn) { calls <- c })
		noError(t, err)
		p.send(1)
		select {
		case call := <-calls:
			noError(t, call.Read(new(hello)))
			p.awaitState(Dialing)
			listener.Close()
			call.Close()
		case <-deadline(t).Done():
			t.Fatal("no call came")
		}
		listener.Wait()
		awaitDeath(p)
	})
	t.Run("confirming", func(t *testing.T) {
		cfg, p := begin(t)
		shm, err := shmmod.Open(nil)
		noError(t, err)
		defer shm.Close()
		_, address, err := shm.NewLink(nil)
		noError(t, err)
		defer control.CloseFiles(address.Files)
		call, err := control.Target{Secret: cfg.Secret.For(0)}.Dial(deadline(t))
		noError(t, err)
		ours := hello{Process: Process{Name: av.Name{Job: cfg.Job, Rank: 1}}, Transport: shm.Name(), Address: address.Data, Credit: p.InitialCredit()}
		noError(t, call.Send(ours, address.Files...))
		p.awaitState(Confirming)
		p.send(1)
		call.Close()
		awaitDeath(p)
	})
}

func TestAPeerThatHasFinalizedIsNotDead(t *testing.T) {
	for _, connected := range []bool{false, true} {
		cfg := job(1, 2)
		cfg.Finalized = func(int) bool { return true }
		a, b := start(t, cfg, 0), start(t, cfg, 1)
		p := a.peer(a.world, 1)
		if connected {
			p.send(0)
			p.awaitState(Connected)
		}
		b.do(b.Finalize)
		b.await("the goodbye", b.Finalized)
		b.kill()
		p.send(1)
		a.await("the news", func() bool { return p.GoneForGood() && p.State() == Idle })
		if p.Dead() || !errors.Is(p.Err(), ErrFinalized) {
			t.Errorf("connected: %v; dead: %v, with %v", connected, p.Dead(), p.Err())
		}
	}
}

func awaitUnreachable(p *fakePeer, cause string) {
	p.node.t.Helper()
	p.node.await("the failure", p.GoneForGood)
	if !p.Unreachable() || !errors.Is(p.Err(), fault.Transport) || !strings.Contains(p.Err().Error(), cause) {
		p.node.t.Errorf("unreachable: %v, with %v", p.Unreachable(), p.Err())
	}
}

func TestBothSidesLearnWhyNoLinkCanBeMade(t *testing.T) {
	for caller := range 2 {
		cfg := job(1, 2)
		nodes := [2]*node{start(t, cfg, 0)}
		cfg.SharedMemory = false
		nodes[1] = start(t, cfg, 1)
		nodes[caller].peer(nodes[caller].world, 1-caller).send(1)
		for rank, n := range nodes {
			awaitUnreachable(n.peer(n.world, 1-rank), "no network")
		}
	}
}

// silentListener takes calls on loopback, at an address that no interface has and so counts as another host's.
func silentListener(t *testing.T) []netip.AddrPort {
	if runtime.GOOS != "linux" {
		t.Skip("only Linux routes all of 127/8 to loopback")
	}
	silent, err := net.Listen("tcp", "127.0.0.2:0")
	noError(t, err)
	answer, shortage := tune.AnswerTimeout, tune.ShortageTimeout
	tune.AnswerTimeout, tune.ShortageTimeout = 40*time.Millisecond, 20*time.Millisecond
	t.Cleanup(func() {
		silent.Close()
		tune.AnswerTimeout, tune.ShortageTimeout = answer, shortage
	})
	return []netip.AddrPort{silent.Addr().(*net.TCPAddr).AddrPort()}
}

func TestASilentListenerOfAnotherJobIsUnreachableAndNotDead(t *testing.T) {
	card := Card{Name: av.Name{Job: av.JobID{2}}, JobSize: 1, Secret: control.NewSecret(), Addrs: silentListener(t)}
	n := start(t, job(1, 1), 0)
	var group av.Group
	var err error
	n.do(func() { group, err = n.Meet([]Card{card}) })
	noError(t, err)
	p := n.peer(group, 0)
	n.do(p.ExpectCall)
	p.send(1)
	awaitUnreachable(p, "METHANE_TUNE_ANSWER_TIMEOUT")
	n.do(func() {
		if p.ConfirmDeath(p.Err()) == nil {
			t.Error("its death was confirmed")
		}
	})
}

func TestASilentRankIsWaitedForWhileItsLauncherVouchesForIt(t *testing.T) {
	for _, finalizes := range []bool{false, true} {
		t.Run(fmt.Sprint("finalizes ", finalizes), func(t *testing.T) {
			addrs, cfg := silentListener(t), job(1, 2)
			end := time.Now().Add(4 * tune.AnswerTimeout)
			cfg.Locate = func(int) ([]netip.AddrPort, error) { return addrs, nil }
			cfg.Exited = func(int) bool { return !finalizes && time.Now().After(end) }
			cfg.Finalized = func(int) bool { return finalizes && time.Now().After(end) }
			n := start(t, cfg, 0)
			p := n.peer(n.world, 1)
			p.send(1)
			n.await("the failure", p.GoneForGood)
			if time.Now().Before(end) || p.Dead() == finalizes || !errors.Is(p.Err(), fault.ProcFailed) {
				t.Errorf("%v before its end, dead: %v, with %v", time.Until(end), p.Dead(), p.Err())
			}
		})
	}
}

func TestASilentRankUnderAnotherLauncherIsWaitedForLongerButNotForEver(t *testing.T) {
	addrs, cfg := silentListener(t), job(1, 2)
	usual, begin := tune.StoppedRankTimeout, time.Now()
	tune.StoppedRankTimeout = 4 * tune.AnswerTimeout
	t.Cleanup(func() { tune.StoppedRankTimeout = usual })
	cfg.Locate = func(int) ([]netip.AddrPort, error) { return addrs, nil }
	cfg.Finalized = nil // such a launcher cannot be asked
	n := start(t, cfg, 0)
	p := n.peer(n.world, 1)
	p.send(1)
	awaitUnreachable(p, "METHANE_TUNE_STOPPED_RANK_TIMEOUT")
	if waited := time.Since(begin); waited < tune.StoppedRankTimeout {
		t.Errorf("it was given up after %v", waited)
	}
}

func TestABadCardLeavesNoTable(t *testing.T) {
	n := start(t, job(1, 1), 0)
	good := Card{Name: av.Name{Job: av.JobID{2}}, JobSize: 2, Secret: control.NewSecret()}
	for _, spoil := range []func(*Card){
		func(c *Card) { c.Name.Rank = 2 },
		func(c *Card) { c.JobSize = 3 },
		func(c *Card) { c.Secret = control.NewSecret() },
	} {
		bad := good
		spoil(&bad)
		n.do(func() {
			_, err := n.Meet([]Card{good, bad})
			if tables, _ := n.Count(); !errors.Is(err, fault.Port) || tables != 1 {
				t.Errorf("%+v gave %v, and left %d tables", bad, err, tables)
			}
		})
	}
}
