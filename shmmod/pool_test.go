package shmmod

import (
	"slices"
	"testing"
)

func newPools(t *testing.T) (maker, other *Pool) {
	if !Supported {
		t.Skip("there is no shared memory")
	}
	maker, file, err := NewPool(1 << 20)
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	t.Cleanup(maker.Close)
	if other, err = OpenPool(maker.PoolAddress); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(other.Close)
	wrong := maker.PoolAddress
	wrong.ID++
	if _, err := OpenPool(wrong); err == nil {
		t.Error("another pool was opened at the same descriptor")
	}
	return maker, other
}

func TestAPartIsZeroedAndFreeAfterItsLastHolder(t *testing.T) {
	maker, other := newPools(t)
	all := PoolUnits * maker.Unit
	for range 2 {
		part, found := maker.Claim(all, 2)
		if !found || slices.Max(other.Memory(part)) != 0 {
			t.Fatalf("found: %t, or else it is not zeroed", found)
		}
		maker.Memory(part)[all-1] = 7
		maker.Release(part, 1)
		if _, found := other.Claim(1, 1); found || other.Memory(part)[all-1] != 7 {
			t.Fatal("a part was given up while it had a holder")
		}
		other.Release(part, 1)
	}
	if _, found := maker.Claim(all+1, 1); found {
		t.Error("a part is larger than its pool")
	}
}

func TestPartsDoNotOverlap(t *testing.T) {
	maker, other := newPools(t)
	var firsts []int
	claim := func(p *Pool, size int) Part {
		part, _ := p.Claim(size, 1)
		firsts = append(firsts, part.First)
		return part
	}
	small := claim(maker, 1)
	claim(other, maker.Unit+1)
	maker.Release(small, 1)
	claim(maker, 2*maker.Unit)
	claim(other, maker.Unit)
	if want := []int{0, 1, 3, 0}; !slices.Equal(firsts, want) {
		t.Errorf("the parts start at %v, want %v", firsts, want)
	}
}
