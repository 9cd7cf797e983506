package dynamic

import (
	"cmp"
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

// parts is a JSON array with one value for each rank of a group.
type parts = json.RawMessage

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
	err = cmp.Or(json.Unmarshal(ours, &r.Groups[r.Ours]), json.Unmarshal(theirs, &r.Groups[1-r.Ours]))
	if size := len(r.Groups[1-r.Ours]); err == nil && (size < 1 || size > av.MaxJobSize) {
		err = fmt.Errorf("a group of %d ranks is outside the limits of 1 and %d", size, av.MaxJobSize)
	}
	if err == nil {
		err = check(r.all())
	}
	if err != nil {
		return r, fmt.Errorf("%w: %w", errMalformed, err)
	}
	return r, nil
}

func checkCards(all []hostCard) error {
	unusable := func(a netip.AddrPort) bool { return !a.IsValid() || a.Addr().Zone() != "" }
	seen, ranks := map[av.JobID]bool{}, 0
	for _, card := range all {
		if card.Name.Rank < 0 || int(card.Name.Rank) >= card.JobSize {
			return fmt.Errorf("a peer claims rank %d in a job of %d", card.Name.Rank, card.JobSize)
		}
		if len(card.Addrs) > control.MaxAddrs || slices.ContainsFunc(card.Addrs, unusable) {
			return errors.New("a peer's addresses are garbled")
		}
		// Each job gets an address table of the size that it claims.
		if !seen[card.Name.Job] {
			if card.JobSize > av.MaxJobSize-ranks {
				return fmt.Errorf("the jobs have more than %d ranks together", av.MaxJobSize)
			}
			seen[card.Name.Job] = true
			ranks += card.JobSize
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
	Text   string
	Causes []string // the texts of the classes and the contexts' errors that it matches
}

func newFailure(err error) *failure {
	causes := []error{context.Canceled, context.DeadlineExceeded}
	for class := range fault.Unsupported { // which is the last
		causes = append(causes, class+1)
	}
	f := &failure{Text: err.Error()}
	for _, cause := range causes {
		if errors.Is(err, cause) {
			f.Causes = append(f.Causes, cause.Error())
		}
	}
	return f
}

func (f *failure) Error() string        { return f.Text }
func (f *failure) Is(target error) bool { return slices.Contains(f.Causes, target.Error()) }
