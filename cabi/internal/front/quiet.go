package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/ch4"
)

// settle follows a test of some requests, or a probe, that came to nothing. It lets C answer the
// next ones (polls.h), unless those may have callbacks to run.
func settle(tested ...abi.Handle) {
	instance := current.Load()
	if instance == nil || published.Tables.CallbacksDue.Load() {
		return
	}
	instance.Device.Settle(func(q *ch4.Quiet) {
		for _, h := range tested {
			if r := active(h); r != nil {
				q.Note(uintptr(h), r.inner)
			}
		}
	})
}
