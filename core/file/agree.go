package file

import (
	"slices"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/mem"
)

// These are the steps of the collective calls. Each takes this rank's failure so far, and fails on
// all ranks if any has one, so that the ranks stay in step and the file stays usable.

// allgather returns every rank's value, in memory that the next step reuses. T holds no pointers.
func allgather[T any](f *File, k *coll.Call, mine T, failure error) ([]T, error) {
	n := f.comm.Local().Size
	size := mem.SizeOf[record[T]]()
	if len(f.gathered) < 2*n*size {
		f.gathered = mem.Cast[byte](make([]uint64, (2*n*size+7)/8)) // which is aligned for any T
	}
	records, values := mem.View[record[T]](f.gathered, 0, n), mem.View[T](f.gathered, n*size, n)
	records[f.comm.Rank()] = record[T]{mine, failure != nil}
	if err := k.Allgather(f.gathered[:n*size]); err != nil {
		return nil, err
	}
	for rank, r := range records {
		if r.failed {
			return nil, k.Unanimous(failure)
		}
		values[rank] = r.value
	}
	return values, nil
}

type record[T any] struct {
	value  T
	failed bool
}

// unanimous is a step that only tells of failures.
func (f *File) unanimous(k *coll.Call, failure error) error {
	_, err := allgather(f, k, struct{}{}, failure)
	return err
}

// agreeOn checks that all ranks pass the same argument.
func agreeOn[T comparable](f *File, k *coll.Call, argument T, plural string, failure error) error {
	all, err := allgather(f, k, argument, failure)
	if rank := slices.IndexFunc(all, func(other T) bool { return other != all[0] }); rank >= 0 {
		return coll.Agreed(fault.Mismatch.Errorf("ranks 0 and %d pass different %s", rank, plural))
	}
	return err
}

// atRoot has rank 0 act, and gives all ranks its result. It does nothing if an earlier step, which
// all ranks have taken together, has failed.
func (f *File) atRoot(k *coll.Call, earlier error, act func() (int, error)) (result int, err error) {
	if earlier != nil {
		return 0, earlier
	}
	if f.comm.Rank() == 0 {
		result, err = act()
	}
	results, err := allgather(f, k, result, err)
	if err != nil {
		return 0, err
	}
	return results[0], nil
}
