package av

import (
	"errors"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
)

func meet(t *testing.T, m *Manager[int], job byte, size int) *Table[int] {
	t.Helper()
	table, err := m.Meet(JobID{job}, size)
	if err != nil {
		t.Fatal(err)
	}
	return table
}

func TestAStaleHandleNeverNamesTheSlotsNextJob(t *testing.T) {
	var m Manager[int]
	a := meet(t, &m, 1, 4)
	old, oldGroup := a.Handle(2), a.World()
	m.Free(a)
	b := meet(t, &m, 2, 4)
	if b.id.slot != a.id.slot {
		t.Fatalf("slot %d was not reused", a.id.slot)
	}
	for _, h := range []Handle{old, {}} {
		if _, _, err := m.Lookup(h); !errors.Is(err, ErrStale) {
			t.Errorf("Lookup(%v) = %v", h, err)
		}
	}
	if err := m.Hold(oldGroup); !errors.Is(err, ErrStale) || b.Held() {
		t.Errorf("Hold of a stale group = %v, and the new table held: %v", err, b.Held())
	}
	m.Free(a)
	if got, rank, err := m.Lookup(b.Handle(2)); got != b || rank != 2 || err != nil {
		t.Errorf("Lookup of the new handle = %v, %v, %v", got, rank, err)
	}
}

func TestIterationSkipsAFreedMiddleTable(t *testing.T) {
	var m Manager[int]
	var tables []*Table[int]
	for job := range byte(4) {
		tables = append(tables, meet(t, &m, job, 1))
	}
	m.Free(tables[2])
	byJob := func(a, b *Table[int]) int { return slices.Compare(a.Job[:], b.Job[:]) }
	if got := slices.SortedFunc(m.All(), byJob); !slices.Equal(got, slices.Delete(tables, 2, 3)) {
		t.Errorf("visited %v", got)
	}
}

func TestAJobMetDuringItsReleaseKeepsItsTable(t *testing.T) {
	var m Manager[int]
	first := meet(t, &m, 1, 3)
	if err := m.Hold(first.World()); err != nil {
		t.Fatal(err)
	}
	released := 0
	m.Release(first.World(), func(*Table[int]) { released++ })
	again := meet(t, &m, 1, 3)
	if err := m.Hold(again.World()); err != nil {
		t.Fatal(err)
	}
	m.Free(first) // the goodbyes end late
	if again != first || released != 1 || m.Find(JobID{1}) != first {
		t.Errorf("same table %v, released %d times, found %v", again == first, released, m.Find(JobID{1}))
	}
}

func TestMeetRefusesImpossibleSizes(t *testing.T) {
	var m Manager[int]
	meet(t, &m, 1, 3)
	for job, size := range map[byte]int{1: 4, 2: 0, 3: MaxJobSize + 1} {
		if _, err := m.Meet(JobID{job}, size); err == nil {
			t.Errorf("job %d was met with size %d", job, size)
		}
	}
}

func TestASlotIsRetiredBeforeItsGenerationWraps(t *testing.T) {
	var m Manager[int]
	a := meet(t, &m, 1, 1)
	a.id.generation = math.MaxUint32
	m.Free(a)
	if b := meet(t, &m, 2, 1); b.id.slot == a.id.slot {
		t.Error("the slot was reused")
	}
}

func TestGroupsKeepTheirOrderAndCompress(t *testing.T) {
	var m Manager[int]
	tables := []*Table[int]{meet(t, &m, 1, 100), meet(t, &m, 2, 100)}
	world := tables[0].World()
	for _, ranks := range [][]int{{7}, {3, 4, 5}, {1, 11, 21, 31}, {9, 6, 3, 0}} {
		if g := world.Select(ranks); g.handles != nil || g.Handle(len(ranks)-1).index != int32(ranks[len(ranks)-1]) {
			t.Errorf("%v became %+v", ranks, g)
		}
	}
	random := rand.New(rand.NewPCG(1, 2))
	for range 1000 {
		want := make([]Handle, 1+random.IntN(6))
		jobs := map[tableID]bool{}
		for i := range want {
			want[i] = tables[random.IntN(2)].Handle(random.Int32N(4))
			jobs[want[i].tableID] = true
		}
		g := NewGroup(len(want), func(i int) Handle { return want[i] })
		for i := range want {
			if g.Handle(i) != want[i] || g.Jobs() != len(jobs) {
				t.Fatalf("%v became %+v", want, g)
			}
		}
	}
}
