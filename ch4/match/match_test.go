package match

import (
	"math/rand/v2"
	"runtime"
	"slices"
	"testing"

	"github.com/methane/methane/internal/tune"
)

// An item is a receive or a message of the naive matcher, which compares fields and knows no envelopes.
type item struct {
	offset      ContextOffset
	source, tag int // negative for a wildcard
	id          int
	sequence    uint64
}

func (r item) takes(m item) bool {
	return r.offset == m.offset && (r.source < 0 || r.source == m.source) && (r.tag < 0 || r.tag == m.tag)
}

func (r item) envelope() Envelope {
	source, tag := r.source, r.offset.Tag(uint64(r.tag))
	if source < 0 {
		source = AnySource
	}
	if r.tag < 0 {
		tag = r.offset.AnyTag()
	}
	if r.tag < 0 && r.offset == 0 {
		tag = AnyTag
	}
	return Pattern(source, tag)
}

// A model is the matcher beside two plain lists.
type model struct {
	*testing.T
	posted             Posted[int]
	unexpected         Unexpected[int]
	receives, messages []item
}

// takeFirst removes the first item that is wanted, and returns its id, or 0.
func takeFirst(list *[]item, wanted func(item) bool) (id int) {
	if i := slices.IndexFunc(*list, wanted); i >= 0 {
		id = (*list)[i].id
		*list = slices.Delete(*list, i, i+1)
	}
	return id
}

func (m *model) arrive(message item) {
	e := message.envelope()
	next := true
	for _, r := range m.receives {
		if r.takes(message) {
			if m.posted.IsNext(e, r.sequence) != next {
				m.Fatalf("IsNext is %v for %+v and %+v", !next, message, r)
			}
			next = false
		}
	}
	want := takeFirst(&m.receives, func(r item) bool { return r.takes(message) })
	if got := m.posted.Take(e); got != want {
		m.Fatalf("%+v found receive %d, want %d", message, got, want)
	}
	if want == 0 {
		m.unexpected.Add(e, message.id)
		m.messages = append(m.messages, message)
	}
}

func (m *model) receive(r item) {
	got, want := 0, takeFirst(&m.messages, r.takes)
	if e := m.unexpected.Find(r.envelope()); e != nil {
		got = e.Value
		m.unexpected.Remove(e)
	} else {
		r.sequence = m.posted.Add(r.envelope(), r.id)
		m.receives = append(m.receives, r)
	}
	if got != want {
		m.Fatalf("%+v found message %d, want %d", r, got, want)
	}
}

func (m *model) takeOldestOdd() {
	got, want := 0, takeFirst(&m.messages, func(message item) bool { return message.id%2 == 1 })
	if e := m.unexpected.Oldest(func(id *int) bool { return *id%2 == 1 }); e != nil {
		got = e.Value
		m.unexpected.Remove(e)
	}
	if got != want {
		m.Fatalf("the oldest odd message is %d, want %d", got, want)
	}
}

func (m *model) dropMultiplesOf(n int) {
	rest := m.messages
	for e := range m.unexpected.All() {
		if e.Value != rest[0].id || e.Envelope() != rest[0].envelope() {
			m.Fatalf("visited %+v, want %+v", *e, rest[0])
		}
		if e.Value%n == 0 {
			m.unexpected.Remove(e)
		}
		rest = rest[1:]
	}
	if len(rest) > 0 {
		m.Fatalf("%d messages were not visited", len(rest))
	}
	m.messages = slices.DeleteFunc(m.messages, func(message item) bool { return message.id%n == 0 })
}

// Phases of mostly messages and of mostly receives make each queue long, and empty it again.
func TestMatchesAsPlainListsDo(t *testing.T) {
	defer func(kept int) { tune.MatchKept = kept }(tune.MatchKept)
	tune.MatchKept = 128
	for seed := range uint64(60) {
		random, m := rand.New(rand.NewPCG(seed, 0)), &model{T: t}
		offsets, sources, tags := 1+random.IntN(2)*(MaxOffsets-1), 1+random.IntN(4), 1<<random.IntN(9)
		wildPercent, phase, messagePercent := []int{0, 5, 40}[seed%3], 4<<random.IntN(8), 0
		for id := 1; id < 5000; id++ {
			if id%phase == 0 {
				messagePercent = random.IntN(100)
			}
			next := item{offset: ContextOffset(random.IntN(offsets)), source: random.IntN(sources), tag: random.IntN(tags), id: id}
			switch action := random.IntN(1000); {
			case action < 2:
				m.dropMultiplesOf(1 + random.IntN(3))
			case action < 30:
				m.takeOldestOdd()
			case action < 100 && len(m.receives) > 0:
				i := random.IntN(len(m.receives))
				m.posted.Remove(m.receives[i].sequence)
				m.receives = slices.Delete(m.receives, i, i+1)
			case random.IntN(100) < messagePercent:
				m.arrive(next)
			default:
				for _, field := range []*int{&next.source, &next.tag} {
					if random.IntN(100) < wildPercent {
						*field = -1
					}
				}
				m.receive(next)
			}
			if m.posted.Len() != len(m.receives) || m.unexpected.Len() != len(m.messages) {
				t.Fatalf("seed %d: %d receives and %d messages wait, want %d and %d",
					seed, m.posted.Len(), m.unexpected.Len(), len(m.receives), len(m.messages))
			}
		}
	}
}

func TestAWarmMatcherDoesNotAllocate(t *testing.T) {
	var posted Posted[int]
	var unexpected Unexpected[int]
	for _, depth := range []Tag{1, 1000} {
		allocations := testing.AllocsPerRun(5, func() {
			for tag := range depth {
				posted.Add(Exact(1, tag), 1)
				unexpected.Add(Exact(1, tag), 1)
			}
			for tag := depth - 1; tag >= 0; tag-- {
				posted.Take(Exact(1, tag))
				unexpected.Remove(unexpected.Find(Pattern(AnySource, tag)))
			}
		})
		if allocations > 0 {
			t.Errorf("%v allocations at depth %d", allocations, depth)
		}
	}
}

func TestAMessageThatStaysDoesNotKeepThePlacesOfLaterOnes(t *testing.T) {
	var unexpected Unexpected[int]
	unexpected.Add(Exact(0, 0), 0)
	for range 100_000 {
		unexpected.Add(Exact(0, 1), 1)
		unexpected.Remove(unexpected.Find(Exact(0, 1)))
	}
	if chunks := len(unexpected.queue.chunks); chunks > 1 {
		t.Errorf("two messages take %d chunks", chunks)
	}
}

func TestReceivesInALoopBehindOneThatWaitsKeepTheQueueShort(t *testing.T) {
	var posted Posted[int]
	posted.Add(Exact(0, 0), 1)
	for range 100 {
		posted.Add(Exact(0, 1), 2)
		posted.Take(Exact(0, 1))
		if places := posted.queue.end; places != 1 {
			t.Fatalf("one receive takes %d places", places)
		}
	}
}

func TestAQueueEmptiedFromItsEndGivesUpItsStorage(t *testing.T) {
	var posted Posted[int]
	sequences := make([]uint64, 2*tune.MatchKept)
	for i := range sequences {
		sequences[i] = posted.Add(Exact(0, 0), i)
	}
	for _, sequence := range slices.Backward(sequences) {
		posted.Remove(sequence)
	}
	if chunks := len(posted.queue.chunks); chunks > 1 {
		t.Errorf("no receives take %d chunks", chunks)
	}
}

func liveHeap() int {
	var stats runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int(stats.HeapAlloc)
}

func TestAMessageIsSmallHoweverItIsSearchedFor(t *testing.T) {
	const messages, most = 200_000, 8 + 64
	for _, tags := range []int{1, messages / 2, messages} {
		var unexpected Unexpected[uint64]
		before := liveHeap()
		for i := range messages {
			unexpected.Add(Exact(1, Tag(i%tags)), 0)
		}
		for _, mask := range masks {
			if unexpected.Find(Exact(1, ContextOffset(1).Tag(0))|mask) != nil {
				t.Fatal("a pattern matched across context offsets")
			}
		}
		if each := (liveHeap() - before) / unexpected.Len(); each > most {
			t.Errorf("with %d tags, a message takes %d bytes, want at most %d", tags, each, most)
		}
		runtime.KeepAlive(&unexpected)
	}
}

func BenchmarkPostAndMatchInReverse(b *testing.B) {
	var posted Posted[*int]
	const depth = 10_000
	for b.Loop() {
		for tag := range Tag(depth) {
			posted.Add(Exact(1, tag), nil)
		}
		for tag := Tag(depth - 1); tag >= 0; tag-- {
			posted.Take(Exact(1, tag))
		}
	}
	b.ReportMetric(float64(b.Elapsed())/float64(b.N)/depth, "ns/match")
}
