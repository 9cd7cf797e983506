package coll

import (
	"errors"
	"fmt"
	"slices"
	"syscall"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
)

// Unanimous is for an intracommunicator, and returns nil if every member passes nil.
// Otherwise all get the error of the first that failed, marked as [Agreed]. Its class and
// its errno survive the journey.
func (k *Call) Unanimous(mine error) error {
	span := ch4.Span{Size: k.c.Members().Size()}
	failed := make([]byte, span.Size)
	var report []byte
	if mine != nil {
		failed[k.c.Me()] = 1
		class, _ := errors.AsType[fault.Class](mine)
		errno, _ := errors.AsType[syscall.Errno](mine)
		report = fmt.Appendf([]byte{byte(class), byte(errno)}, "%v", mine)
	}
	if err := k.Allgather(span, failed); err != nil {
		return err
	}
	first := slices.Index(failed, 1)
	if first < 0 {
		return nil
	}
	report, err := k.BcastBlob(span, first, report)
	switch {
	case err != nil:
		return err
	case first == k.c.Me():
		return Agreed(mine)
	case len(report) < 2:
		return fault.Mismatch
	}
	return Agreed(&reported{first, string(report[2:]), fault.Class(report[0]), syscall.Errno(report[1])})
}

// A reported error is another member's.
type reported struct {
	rank  int
	text  string
	class fault.Class
	errno syscall.Errno
}

func (r *reported) Error() string { return fmt.Sprintf("%s (on rank %d)", r.text, r.rank) }

func (r *reported) Unwrap() (causes []error) {
	if r.class != 0 {
		causes = append(causes, r.class)
	}
	if r.errno != 0 {
		causes = append(causes, r.errno)
	}
	return causes
}

// Exchange returns every member's value. T must hold no pointers.
func Exchange[T any](k *Call, mine T) ([]T, error) {
	all := make([]T, k.c.Members().Size())
	all[k.c.Me()] = mine
	buf, err := datatype.Slice(all)
	if err != nil {
		return nil, err
	}
	return all, k.Allgather(ch4.Span{Size: len(all)}, buf.Bytes())
}
