package av

// A Group is an immutable list of processes. Evenly spaced ranks of one job
// (identity, offset and stride maps) take constant space; others, a handle each.
type Group struct {
	size    int
	first   Handle
	stride  int32
	handles []Handle   // nil if first and stride say it all
	index   *rankIndex // of handles
	tables  []tableID
}

// World returns all the ranks of the table's job, in order.
func (t *Table[E]) World() Group {
	return Group{size: len(t.Entries), first: t.Handle(0), stride: 1, tables: []tableID{t.id}}
}

// NewGroup returns the group whose rank i is at(i).
func NewGroup(size int, at func(rank int) Handle) Group {
	if size == 0 {
		return Group{}
	}
	g := Group{size: size, first: at(0)}
	if size > 1 {
		g.stride = at(1).index - g.first.index
	}
	regular := 1
	for regular < size && at(regular) == g.Handle(regular) {
		regular++
	}
	g.tables = []tableID{g.first.tableID}
	if regular == size {
		return g
	}
	g.handles, g.index = make([]Handle, size), new(rankIndex)
	seen := map[tableID]bool{}
	for rank := range g.handles {
		g.handles[rank] = at(rank)
		if id := g.handles[rank].tableID; id != g.first.tableID && !seen[id] {
			seen[id] = true
			g.tables = append(g.tables, id)
		}
	}
	return g
}

// Size returns the number of processes.
func (g *Group) Size() int { return g.size }

// Handle returns the process with the given rank, which must be in range.
func (g *Group) Handle(rank int) Handle {
	if g.handles != nil {
		return g.handles[rank]
	}
	return Handle{g.first.tableID, g.first.index + int32(rank)*g.stride}
}

// Select returns the group of the given ranks, in that order.
func (g *Group) Select(ranks []int) Group {
	if step, even := spacing(ranks); even && g.handles == nil { // the usual case allocates nothing
		return Group{
			size:   len(ranks),
			first:  g.Handle(ranks[0]),
			stride: int32(step) * g.stride,
			tables: g.tables,
		}
	}
	return NewGroup(len(ranks), func(i int) Handle { return g.Handle(ranks[i]) })
}

// spacing returns the distance between successive ranks, if there are any and it is constant.
func spacing(ranks []int) (step int, even bool) {
	if len(ranks) < 2 {
		return 0, len(ranks) == 1
	}
	step = ranks[1] - ranks[0]
	for i := 2; i < len(ranks); i++ {
		if ranks[i]-ranks[i-1] != step {
			return 0, false
		}
	}
	return step, true
}

// Jobs returns the number of jobs that the processes belong to.
func (g *Group) Jobs() int { return len(g.tables) }
