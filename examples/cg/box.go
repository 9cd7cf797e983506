package main

import "github.com/methane/methane/mpi"

// A box is one rank's part of the cube. A vector holds its cells inside a border one cell
// thick, which stays 0 where the cube ends.
type box struct {
	origin, size [3]int
	shape        [3]int // with the border
	rows         []int  // where each run of size[2] cells starts in a vector
}

func boxAt(coords []int, dims []mpi.Dim, n int) (b box) {
	for d, dim := range dims {
		b.origin[d] = n * coords[d] / dim.Size
		b.size[d] = n*(coords[d]+1)/dim.Size - b.origin[d]
		b.shape[d] = b.size[d] + 2
	}
	for i := range b.size[0] {
		for j := range b.size[1] {
			b.rows = append(b.rows, ((i+1)*b.shape[1]+j+1)*b.shape[2]+1)
		}
	}
	return b
}

// vector returns one whose cells all have the given value.
func (b *box) vector(value float64) []float64 {
	v := make([]float64, b.shape[0]*b.shape[1]*b.shape[2])
	for _, at := range b.rows {
		for k := range b.size[2] {
			v[at+k] = value
		}
	}
	return v
}

// apply sets q = Ap, and returns this box's share of p·q.
func (b *box) apply(q, p []float64) (pq float64) {
	n, line, plane := b.size[2], b.shape[2], b.shape[1]*b.shape[2]
	for _, at := range b.rows {
		row := func(offset int) []float64 { return p[at+offset:][:n] }
		q := q[at:][:n]
		left, right := row(-1), row(1)
		front, back := row(-line), row(line)
		below, above := row(-plane), row(plane)
		for k, centre := range row(0) {
			q[k] = 6*centre - (left[k] + right[k] + front[k] + back[k] + below[k] + above[k])
			pq += centre * q[k]
		}
	}
	return pq
}

// descend sets x += αp and r -= αq, and returns this box's share of r·r.
func (b *box) descend(x, r, p, q []float64, alpha float64) (rr float64) {
	n := b.size[2]
	for _, at := range b.rows {
		x, r, p, q := x[at:][:n], r[at:][:n], p[at:][:n], q[at:][:n]
		for k := range x {
			x[k] += alpha * p[k]
			r[k] -= alpha * q[k]
			rr += r[k] * r[k]
		}
	}
	return rr
}

// turn sets p = r + βp.
func (b *box) turn(p, r []float64, beta float64) {
	n := b.size[2]
	for _, at := range b.rows {
		p, r := p[at:][:n], r[at:][:n]
		for k := range p {
			p[k] = r[k] + beta*p[k]
		}
	}
}
