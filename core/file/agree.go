package file

import (
	"slices"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/internal/fault"
)

// These are the steps of the collective calls. Each takes this rank's failure so far, and fails on
// all ranks if any has one, so that the ranks stay in step and the file stays usable.

// allgather returns every rank's value.
func allgather[T any](k *coll.Call, mine T, failure error) ([]T, error) {
	type record struct {
		Value  T
		Failed bool
	}
	records, err := coll.Exchange(k, record{mine, failure != nil})
	if err != nil {
		return nil, err
	}
	values := make([]T, len(records))
	for rank, r := range records {
		if r.Failed {
			return nil, k.Unanimous(failure)
		}
		values[rank] = r.Value
	}
	return values, nil
}

// agreeOn checks that all ranks pass the same argument.
func agreeOn[T comparable](k *coll.Call, argument T, plural string, failure error) error {
	all, err := allgather(k, argument, failure)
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
	results, err := allgather(k, result, err)
	if err != nil {
		return 0, err
	}
	return results[0], nil
}
