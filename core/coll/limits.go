package coll

// thresholds are the sizes, in bytes unless they say otherwise, at which algorithms change.
type thresholds struct {
	// Messages.
	halving   int // a reduction from this size is shared out among the ranks
	segment   int // and is done in parts of this size, which bounds its temporary memory
	scattered int // a broadcast from this size for each rank is a scatter and an allgather
	ring      int // an allgather of pieces from this size goes round a ring
	chain     int // a scan from this size for each rank, unless it is little in all, flows down a chain, in parts of 4 to 64 times that
	relayed   int // an alltoall, gather or scatter of blocks up to this size takes log(ranks) steps
	relayFrom int // on at least so many ranks
	bundled   int // and across hosts, blocks up to this size go through the leaders
	window    int // the peers that an exchange has in flight

	// Boards.
	warm     int // the collective at which a team makes one
	lane     int // what a rank can post in one round
	whole    int // a reduction whose operands add up to this is done in full by each rank that wants it
	direct   int // from this size, a block is better copied straight between the processes
	oneWay   int // or from this, if one of two ranks only gives
	prompt   int // a nonblocking collective up to this size may be done by its caller
	uncached int // results that add up to this are written past the caches
	star     int // on more ranks than this, rank 0 collects the arrivals
	budget   int // the lanes of one process, over all its communicators
	boards   int // and the number of its boards
}

var limits = thresholds{
	halving:   64 << 10,
	segment:   4 << 20,
	scattered: 16 << 10,
	ring:      128 << 10,
	chain:     4 << 10,
	relayed:   256,
	relayFrom: 12,
	bundled:   2 << 10,
	window:    32,

	warm:     8,
	lane:     128 << 10,
	whole:    16 << 10,
	direct:   128 << 10,
	oneWay:   64 << 10,
	prompt:   1 << 20,
	uncached: 16 << 20,
	star:     16,
	budget:   8 << 20,
	boards:   1024,
}

// relays reports whether blocks of this size are worth forwarding through other ranks.
func (t *team) relays(size int) bool { return t.size >= limits.relayFrom && size <= limits.relayed }

// bundles is relays for a collective whose ranks may also send through their host's leader.
func (t *team) bundles(size int) bool {
	return t.relays(size) || t.hosts != nil && size <= limits.bundled
}

// staged reports whether blocks of this size are better copied in and out of a board than
// sent. Ranks that take turns on the cores lose more by a handshake than by a copy.
func (t *team) staged(size int) bool {
	return size < limits.direct || t.board != nil && t.board.crowded
}

// handed reports the same for data that goes only one way. A pair of ranks then has a core to
// spare, which shares in the copying of a message.
func (t *team) handed(size int) bool {
	return size < limits.direct && (size < limits.oneWay || t.size > 2)
}
