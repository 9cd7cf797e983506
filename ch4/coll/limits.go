package coll

// limits are the sizes, in bytes unless they say otherwise, at which algorithms change.
var limits = struct {
	halving   int // a reduction from this size is shared out among the ranks
	segment   int // and is done in parts of this size, which bounds its temporary memory
	scattered int // a broadcast from this size for each rank is a scatter and an allgather
	ring      int // an allgather of pieces from this size goes round a ring
	bruck     int // an alltoall of blocks up to this size forwards them in log(ranks) steps
	bruckFrom int // on at least so many ranks
	window    int // peers that an exchange has in flight
}{
	halving:   32 << 10,
	segment:   2 << 20,
	scattered: 16 << 10,
	ring:      128 << 10,
	bruck:     256,
	bruckFrom: 12,
	window:    32,
}
