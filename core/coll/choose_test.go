package coll

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/methane/methane/core/coll/shm"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/op"
)

var algorithmNames = map[algorithm]string{
	shmFlat: "flat", shmSliced: "sliced", shmPair: "pair", dissemination: "dissemination", binomial: "binomial",
	scatterRing: "scatter-ring", tree: "tree", rabenseifner: "Rabenseifner", recursiveDoubling: "doubling", chain: "chain",
	bruck: "Bruck", ring: "ring", linear: "linear", viaAllreduce: "allreduce", hierarchical: "hierarchical",
}

var chosenKinds = []Kind{Barrier, Bcast, Reduce, Allreduce, ReduceScatter, Scan, Gather, Scatter, Allgather, Alltoall, Alltoallv, Gatherv}

// choices words the algorithms of a kind for all sizes, as the manual does.
func choices(kind Kind, l layout) string {
	last := choose(kind, 8, 8*l.ranks, sum, &l)
	text := algorithmNames[last]
	for size := 16; size <= 1<<30; size *= 2 {
		if next := choose(kind, size, size*l.ranks, sum, &l); next != last {
			amount, unit := size, 0
			for amount >= 1024 {
				amount, unit = amount/1024, unit+1
			}
			text, last = fmt.Sprintf("%s; %d %s: %s", text, amount, []string{"B", "KiB", "MiB", "GiB"}[unit], algorithmNames[next]), next
		}
	}
	return text
}

func TestTheManualHasTheTableOfChoices(t *testing.T) {
	room := tune.CollDataBuffer
	table := "| Collective | 2 ranks, shared memory | 16 ranks, shared memory | the same, on fewer cores | 16 ranks, messages | 4 hosts of 4 ranks |\n|---|---|---|---|---|---|\n"
	for _, kind := range chosenKinds {
		table += "| " + kind.String()
		for _, l := range []layout{
			{ranks: 2, room: room}, {ranks: 16, room: room}, {ranks: 16, room: room, oversubscribed: true},
			{ranks: 16}, {ranks: 16, hostCount: 4, fullest: 4, consecutive: true},
		} {
			table += " | " + choices(kind, l)
		}
		table += " |\n"
	}
	if manual, err := os.ReadFile("../../docs/collectives.md"); !strings.Contains(string(manual), table) {
		t.Errorf("the manual (%v) differs from\n%s", err, table)
	}
}

func TestChoicesThatTheManualGivesInWords(t *testing.T) {
	interleaved, uneven := layout{ranks: 16, hostCount: 4, fullest: 4}, layout{ranks: 16, hostCount: 7, fullest: 10, consecutive: true}
	slotsOnly := layout{ranks: 4, room: shm.SlotData}
	for _, test := range []struct {
		kind   Kind
		size   int
		op     *op.Op
		layout layout
		want   algorithm
	}{
		{Allreduce, 8, sum, interleaved, hierarchical},
		{Allreduce, 8, affine, interleaved, tree},
		{Allreduce, 8, affine, uneven, hierarchical},
		{Scan, 8, sum, interleaved, recursiveDoubling},
		{Alltoall, 8, nil, uneven, bruck},
		{Allreduce, 240, sum, slotsOnly, shmFlat},
		{Allreduce, 248, sum, slotsOnly, tree},
		{Scatter, 60, nil, slotsOnly, shmFlat},
		{Scatter, 61, nil, slotsOnly, linear},
		{Alltoallv, 0, nil, slotsOnly, linear},
		{NeighborAlltoall, 0, nil, slotsOnly, shmFlat},
		{Allreduce, 1 << 17, &op.Op{Size: 1 << 17}, layout{ranks: 2, room: tune.CollDataBuffer}, tree}, // an element outgrows its cell
		{Allreduce, 1 << 19, sum, layout{ranks: 3}, tree},
		{Allreduce, 1 << 20, sum, layout{ranks: 3}, rabenseifner},
		{Gather, 8, nil, layout{ranks: 11}, linear},
		{Gather, 8, nil, layout{ranks: 12}, binomial},
	} {
		if got := choose(test.kind, test.size, test.size*test.layout.ranks, test.op, &test.layout); got != test.want {
			t.Errorf("%v of %d bytes on %+v: got %s, want %s", test.kind, test.size, test.layout, algorithmNames[got], algorithmNames[test.want])
		}
	}
}

func TestNoChoiceNeedsWhatTheLayoutLacks(t *testing.T) {
	for _, kind := range chosenKinds {
		for _, l := range []layout{{ranks: 1}, {ranks: 2}, {ranks: 100_000}, {ranks: 2, room: shm.SlotData}, {ranks: 256, room: shm.SlotData}} {
			for size := 0; size < 1<<30; size = 2*size + 8 {
				got := choose(kind, size, size*l.ranks, sum, &l)
				outgrows := size > l.room && !kind.has(varied) && kind != Barrier || got != shmFlat
				if got == hierarchical || got.onShm() && (l.room == 0 || outgrows) {
					t.Errorf("%v of %d bytes on %+v: got %s", kind, size, l, algorithmNames[got])
				}
			}
		}
	}
}
