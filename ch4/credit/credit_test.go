package credit

import (
	"math/rand/v2"
	"testing"

	"github.com/methane/methane/internal/tune"
)

// A sender is the other end of an account, with no delay between them.
type sender struct {
	Account
	credit int
	stored []int // the sizes of its messages at the receiver
}

func (s *sender) send(size int, expected bool) {
	switch {
	case Cost(size) > s.credit:
		s.Grow()
		if s.Reserve(size) {
			s.stored = append(s.stored, size)
		}
	case expected:
		s.credit -= Cost(size)
		s.Consume(size)
	default:
		s.credit -= Cost(size)
		s.Store(size, false)
		s.stored = append(s.stored, size)
	}
}

func (s *sender) receive() {
	s.Release(s.stored[0])
	s.Refill()
	s.stored = s.stored[1:]
}

func TestCreditIsConservedAndBoundsWhatIsStored(t *testing.T) {
	for seed, peers := range []int{1, 3, 50} {
		var pool Pool
		random, senders := rand.New(rand.NewPCG(uint64(seed), 0)), make([]sender, peers)
		for i := range senders {
			senders[i].Account = pool.NewAccount()
			senders[i].credit = senders[i].Open(peers)
		}
		peak := 0
		for step := range 60_000 {
			s := &senders[random.IntN(peers)]
			switch receivePercent := []int{5, 70}[step/15_000%2]; {
			case random.IntN(100) < receivePercent && len(s.stored) > 0:
				s.receive()
			case random.IntN(20_000) == 0:
				s.Close()
				s.credit = s.Open(peers)
			default:
				s.send(random.IntN(16<<10), random.IntN(8) == 0)
			}
			if s.Overdue() {
				s.credit += s.Owed()
				s.Repaid()
			}
			if s.credit+s.owed+s.inWindow != s.window || s.inWindow < 0 || s.inPool < 0 || s.window > MaxWindow {
				t.Fatalf("%d peers, step %d: %d credit beside %+v", peers, step, s.credit, s.Account)
			}
			stored := 0
			for i := range senders {
				stored += senders[i].Stored()
			}
			peak = max(peak, stored)
		}
		if least, most := tune.CreditPool-tune.CreditWindows/2, tune.CreditPool+tune.CreditWindows; peak < least || peak > most {
			t.Errorf("%d peers had up to %d bytes stored, want %d to %d", peers, peak, least, most)
		}
		for i := range senders {
			for len(senders[i].stored) > 0 {
				senders[i].receive()
			}
			senders[i].Close()
		}
		if pool != (Pool{}) {
			t.Errorf("%d peers left %+v", peers, pool)
		}
	}
}

func TestAFullPoolChargesTheWindowUntilAnyPeerMakesRoom(t *testing.T) {
	var pool Pool
	first, second := pool.NewAccount(), pool.NewAccount()
	first.Open(2)
	second.Open(2)
	for first.Reserve(1000) {
	}
	second.Store(1000, false)
	if second.Owed() != 0 {
		t.Fatalf("a full pool returned %d", second.Owed())
	}
	first.Release(1000)
	second.Refill()
	if second.Owed() != Cost(1000) {
		t.Errorf("%d is owed, want %d", second.Owed(), Cost(1000))
	}
}
