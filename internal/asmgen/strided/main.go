// Command strided writes the AVX2 kernels of package datatype. Run it with go generate there.
package main

import (
	"fmt"

	. "github.com/mmcloughlin/avo/build"
	. "github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

const (
	vectorBytes = 32
	lineBytes   = 64 // packed bytes in each turn of a loop
	// Packed bytes mostly come from another core, which the processor's own prefetch is too
	// timid for.
	fetchAhead = 1024
)

func main() {
	ConstraintExpr("amd64")
	for _, size := range []int{4, 8, 16} {
		kernel(fmt.Sprint("gather", size), size, gather)
		kernel(fmt.Sprint("scatter", size), size, scatter)
	}
	for _, size := range []int{4, 8} {
		kernel(fmt.Sprint("gatherAlternate", size), size, gatherAlternate)
	}
	Generate()
}

// A cursor addresses strided blocks, four from each position of its base.
type cursor struct {
	base, stride, triple reg.Register
	size, used           int
}

// next returns the address of the next block, which must be used before next is called again.
func (c *cursor) next() Mem {
	if c.used == 4 {
		c.advance()
	}
	c.used++
	return [...]Mem{
		{Base: c.base},
		{Base: c.base, Index: c.stride, Scale: 1},
		{Base: c.base, Index: c.stride, Scale: 2},
		{Base: c.base, Index: c.triple, Scale: 1},
	}[c.used-1]
}

func (c *cursor) advance() {
	if c.used > 0 {
		LEAQ(Mem{Base: c.base, Index: c.stride, Scale: 4}, c.base)
	}
	c.used = 0
}

// kernel emits a loop over lines, of which there must be at least one.
func kernel(name string, size int, moveVector func(c *cursor, packed Mem)) {
	TEXT(name+"AVX2", NOSPLIT, "func(memory, packed *byte, stride, lines int)")
	Pragma("noescape")
	c := &cursor{
		base:   Load(Param("memory"), GP64()),
		stride: Load(Param("stride"), GP64()),
		triple: GP64(),
		size:   size,
	}
	packed, lines := Load(Param("packed"), GP64()), Load(Param("lines"), GP64())
	LEAQ(Mem{Base: c.stride, Index: c.stride, Scale: 2}, c.triple)
	Label("loop")
	for offset := 0; offset < lineBytes; offset += vectorBytes {
		moveVector(c, Mem{Base: packed, Disp: offset})
	}
	c.advance()
	ADDQ(U8(lineBytes), packed)
	DECQ(lines)
	JNZ(LabelRef("loop"))
	VZEROUPPER()
	RET()
}

// gather stores whole vectors. The packed side is often a line that another
// core has just read, and fewer stores let more such misses overlap.
func gather(c *cursor, packed Mem) {
	whole, block := YMM(), YMM()
	if c.size == 16 {
		VMOVDQU(c.next(), whole.AsX())
		VINSERTI128(U8(1), c.next(), whole, whole)
		VMOVDQU(whole, packed)
		return
	}
	broadcast, lanes := VPBROADCASTQ, c.size/4
	if c.size == 4 {
		broadcast = VPBROADCASTD
	}
	broadcast(c.next(), whole)
	for lane := lanes; lane < 8; lane += lanes {
		broadcast(c.next(), block)
		VPBLENDD(U8((1<<lanes-1)<<lane), block, whole, whole)
	}
	VMOVDQU(whole, packed)
}

// gatherAlternate takes every second block from two vectors. It reads the gaps
// between blocks and drops them, but reads nothing after the last block.
func gatherAlternate(c *cursor, packed Mem) {
	v, second := YMM(), Mem{Base: c.base, Disp: vectorBytes - c.size}
	VMOVDQU(Mem{Base: c.base}, v)
	if c.size == 4 {
		VSHUFPS(U8(0b11_01_10_00), second, v, v)
	} else {
		VPBLENDD(U8(0b1100_1100), second, v, v)
	}
	VPERMQ(U8(0b11_01_10_00), v, v)
	VMOVDQU(v, packed)
	ADDQ(U8(2*vectorBytes), c.base)
}

// scatter stores each block by itself: the gaps must not be written, and AVX2's
// masked stores are far slower on AMD processors.
func scatter(c *cursor, packed Mem) {
	if packed.Disp == 0 {
		PREFETCHT0(packed.Offset(fetchAhead))
	}
	for offset := 0; offset < vectorBytes; offset += c.size {
		var block reg.Register
		var move func(from, to Op)
		switch c.size {
		case 4:
			block, move = GP32(), MOVL
		case 8:
			block, move = GP64(), MOVQ
		default:
			block, move = XMM(), VMOVDQU
		}
		move(packed.Offset(offset), block)
		move(block, c.next())
	}
}
