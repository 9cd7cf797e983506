package control

import (
	"context"
	"errors"
	"net"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/tune"
)

// TestASilentListenerIsWaitedForOnlyIfItIsVouchedFor calls listeners of its own that never accept.
func TestASilentListenerIsWaitedForOnlyIfItIsVouchedFor(t *testing.T) {
	usual := tune.AnswerTimeout
	tune.AnswerTimeout = 50 * time.Millisecond
	t.Cleanup(func() { tune.AnswerTimeout = usual })
	for _, c := range []struct {
		name, network string
		full, vouched bool
		want          error
	}{
		{"another host", "tcp", false, false, ErrNoAnswer},
		{"another host, vouched for", "tcp", false, true, context.DeadlineExceeded},
		{"this user's", "unix", false, false, context.DeadlineExceeded},
		{"a full queue", "unix", true, false, ErrNoAnswer},
		{"a full queue, vouched for", "unix", true, true, context.DeadlineExceeded},
	} {
		t.Run(c.name, func(t *testing.T) {
			target, address := Target{Secret: NewSecret(), Vouched: c.vouched}, "127.0.0.1:0"
			if c.network == "unix" {
				address = socketPath(target.Secret.socketName())
			}
			silent, err := net.Listen(c.network, address)
			noError(t, err)
			defer silent.Close()
			if c.full {
				raw, err := silent.(*net.UnixListener).SyscallConn()
				noError(t, err)
				noError(t, raw.Control(func(fd uintptr) { noError(t, unix.Listen(int(fd), 0)) }))
				first, err := net.Dial("unix", address)
				noError(t, err)
				defer first.Close()
			}
			limit := patience
			if !errors.Is(c.want, ErrNoAnswer) {
				limit = 4 * tune.AnswerTimeout
			}
			ctx, cancel := context.WithTimeout(t.Context(), limit)
			defer cancel()
			_, err = target.call(ctx, c.network, silent.Addr().String())
			if !errors.Is(err, c.want) || errors.Is(err, ErrUnreachable) {
				t.Fatalf("got %v", err)
			}
			if errors.Is(err, ErrNoAnswer) && !strings.Contains(err.Error(), "METHANE_TUNE_ANSWER_TIMEOUT") {
				t.Errorf("%q does not name the setting", err)
			}
		})
	}
}
