package file

import (
	"slices"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/internal/fault"
)

// poll returns every rank's value, unless one of them has failed.
func poll[T any](k *coll.Call, mine T, failure error) ([]T, error) {
	type ballot struct {
		Value  T
		Failed bool
	}
	ballots, err := coll.Exchange(k, ballot{mine, failure != nil})
	if err != nil {
		return nil, err
	}
	values := make([]T, len(ballots))
	for rank, b := range ballots {
		if values[rank] = b.Value; b.Failed {
			return nil, k.Unanimous(failure)
		}
	}
	return values, nil
}

// agreeOn checks that all ranks pass the same argument.
func agreeOn[T comparable](k *coll.Call, argument T, plural string, bad error) error {
	all, err := poll(k, argument, bad)
	if rank := slices.IndexFunc(all, func(other T) bool { return other != all[0] }); rank >= 0 {
		return coll.Agreed(fault.Mismatch.Errorf("ranks 0 and %d pass different %s", rank, plural))
	}
	return err
}

// atRoot has rank 0 act once all ranks have agreed on an argument, and gives all its result.
func atRoot[T comparable](f *File, k *coll.Call, argument T, plural string, bad error, act func() (int, error)) (int, error) {
	if err := agreeOn(k, argument, plural, bad); err != nil {
		return 0, err
	}
	return f.fromRoot(k, act)
}

func (f *File) fromRoot(k *coll.Call, act func() (int, error)) (result int, err error) {
	if f.comm.Rank() == 0 {
		result, err = act()
	}
	results, err := poll(k, result, err)
	if err != nil {
		return 0, err
	}
	return results[0], nil
}
