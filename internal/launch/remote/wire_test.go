package remote

import (
	"bytes"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/methane/methane/internal/launch"
)

// An inert host starts nothing, so that fuzzed orders are harmless.
type inert struct{ orders []*launch.Order }

func (*inert) Name() string          { return "inert" }
func (*inert) Reply(int, string)     {}
func (*inert) Halt()                 {}
func (*inert) Signal(syscall.Signal) {}

func (h *inert) Start(order *launch.Order, _ *os.File, observer launch.Observer) launch.Crew {
	h.orders = append(h.orders, order)
	go func() {
		observer.Started(nil)
		observer.Finished()
	}()
	return h
}

func encode(t testing.TB, frames ...frame) []byte {
	var buf bytes.Buffer
	w := newFrameWriter(&buf)
	for _, f := range frames {
		if err := w.write(f); err != nil {
			t.Fatal(err)
		}
	}
	return buf.Bytes()
}

func FuzzOrders(f *testing.F) {
	order := &launch.Order{Size: 1, Programs: []launch.Cmd{{Path: "p"}}, Ranks: []launch.Rank{{}}}
	f.Add(encode(f, frame{Kind: startFrame, Order: order, HasInput: true}, frame{Kind: inputFrame, Data: []byte("x")}, frame{Kind: haltFrame}))
	f.Add(encode(f, frame{Kind: startFrame, Order: &launch.Order{Ranks: []launch.Rank{{Program: 3}}}}))
	f.Add(encode(f, frame{Kind: startFrame}))
	f.Add([]byte("\xfc\x3f\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		host := &inert{}
		_ = Serve(host, bytes.NewReader(data), io.Discard) // most inputs are refused
		for _, order := range host.orders {
			for _, r := range order.Ranks {
				if r.Program < 0 || r.Program >= len(order.Programs) {
					t.Errorf("accepted %+v", order)
				}
			}
		}
	})
}

func TestBadAgentIsExplained(t *testing.T) {
	hello := greeting + protocol + "\n"
	for says, want := range map[string]string{
		greeting + "0\n":     `speaks protocol "0"`,
		hello + "\x03junk\n": "gob",
		hello + string(encode(t, frame{Kind: outputFrame, Crew: 1, Rank: 9})): "unexpected message",
	} {
		name := t.TempDir() + "/says"
		if err := os.WriteFile(name, []byte(says), 0o600); err != nil {
			t.Fatal(err)
		}
		host := NewHost("far", []string{"sh", "-c", `cat "$0"; cat >/dev/null`, name})
		var complaint strings.Builder
		l := launch.New(launch.Options{Placer: only{host}, Stderr: &complaint})
		watchdog := time.AfterFunc(time.Minute, func() { l.Kill(99, "hung") })
		code := l.Run([]launch.Cmd{{Path: "p", N: 1}})
		watchdog.Stop()
		host.Close()
		if code != 1 || !strings.Contains(complaint.String(), want) {
			t.Errorf("want %q, got exit code %d and %q", want, code, complaint.String())
		}
	}
}

// only places one rank on its host.
type only struct{ host launch.Host }

func (only) Vacate([]launch.Seat) {}
func (only) Slots() int           { return 1 }

func (o only) Place([]launch.Cmd, launch.Host) ([]launch.Seat, error) {
	return []launch.Seat{{Host: o.host}}, nil
}
