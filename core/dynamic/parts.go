package dynamic

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/netip"
	"slices"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// parts has one value for each rank of a group.
type parts []json.RawMessage

// A hostCard is a rank's part in the rounds of cards.
type hostCard struct {
	ch4.Card
	Host uint64
}

// A reservation is a rank's part in the last round.
type reservation struct {
	Context uint64
	Refusal string `json:",omitempty"` // why it could not take the cards
}

// A report is what a root broadcasts after a swap.
type report[T any] struct {
	Groups  [2][]T
	Ours    int      // which of them
	Failure *failure `json:",omitempty"`
	Again   bool     `json:",omitempty"`
}

func (r *report[T]) all() []T { return slices.Concat(r.Groups[0], r.Groups[1]) }

var errMalformed = fault.Port.Errorf("the handshake makes no sense")

// newReport decodes and checks the parts of a round. Its error is errMalformed.
func newReport[T any](ours, theirs parts, leads bool, check func([]T) error) (r report[T], err error) {
	if !leads {
		r.Ours = 1
	}
	r.Groups[r.Ours], err = decodeParts[T](ours)
	if err == nil {
		r.Groups[1-r.Ours], err = decodeParts[T](theirs)
	}
	if err == nil {
		err = check(r.all())
	}
	if err != nil {
		return r, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return r, nil
}

func decodeParts[T any](encoded parts) ([]T, error) {
	if len(encoded) < 1 || len(encoded) > av.MaxJobSize {
		return nil, fmt.Errorf("a group of %d ranks is outside the limits of 1 and %d", len(encoded), av.MaxJobSize)
	}
	var values []T
	for rank, part := range encoded {
		var value T
		if err := json.Unmarshal(part, &value); err != nil {
			return nil, fmt.Errorf("rank %d: %w", rank, err)
		}
		values = append(values, value)
	}
	return values, nil
}

func checkCards(all []hostCard) error {
	unusable := func(a netip.AddrPort) bool { return !a.IsValid() || a.Addr().Zone() != "" }
	jobs, ranks := map[av.JobID]struct{}{}, 0
	for _, card := range all {
		if card.Name.Rank < 0 || int(card.Name.Rank) >= card.JobSize {
			return fmt.Errorf("a peer claims rank %d in a job of %d", card.Name.Rank, card.JobSize)
		}
		if len(card.Addrs) > control.MaxAddrs || slices.ContainsFunc(card.Addrs, unusable) {
			return errors.New("a peer's addresses are garbled")
		}
		// Each job gets an address table of the size that it claims.
		if _, seen := jobs[card.Name.Job]; !seen {
			if card.JobSize > av.MaxJobSize-ranks {
				return fmt.Errorf("the jobs have more than %d ranks together", av.MaxJobSize)
			}
			jobs[card.Name.Job], ranks = struct{}{}, ranks+card.JobSize
		}
	}
	return nil
}

func checkReservations(all []reservation, cards int) error {
	if len(all) != cards {
		return errors.New("the other group has changed its size")
	}
	for _, p := range all {
		if p.Refusal != "" {
			return fmt.Errorf("%.200s", p.Refusal)
		}
	}
	return nil
}

// A failure is a root's error, as the rest of its group sees it.
type failure struct {
	Text               string
	Class              fault.Class
	Canceled, TimedOut bool
}

func newFailure(err error) *failure {
	class, _ := errors.AsType[fault.Class](err)
	return &failure{err.Error(), class, errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded)}
}

func (f *failure) Error() string { return f.Text }

func (f *failure) Is(target error) bool {
	return target == f.Class ||
		f.Canceled && target == context.Canceled ||
		f.TimedOut && target == context.DeadlineExceeded
}
