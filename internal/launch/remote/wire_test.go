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

// An inert host starts nothing, so that fuzzed requests are harmless.
type inert struct{ requests []*launch.Request }

func (*inert) Name() string          { return "inert" }
func (*inert) SendPMI(int, string)   {}
func (*inert) Halt()                 {}
func (*inert) Signal(syscall.Signal) {}

func (h *inert) Start(request *launch.Request, _ *os.File, observe func(launch.Event)) launch.Agent {
	h.requests = append(h.requests, request)
	go func() {
		observe(launch.Event{Kind: launch.Started})
		observe(launch.Event{Kind: launch.Finished})
	}()
	return h
}

func encode(frames ...frame) []byte {
	var buf bytes.Buffer
	w := newWire(nil, &buf)
	for _, f := range frames {
		w.write(f)
	}
	return buf.Bytes()
}

func FuzzRequests(f *testing.F) {
	request := &launch.Request{Size: 1, Programs: []launch.Program{{Cmd: launch.Cmd{Path: "p"}, Ranks: []int{0}}}}
	f.Add(encode(frame{Kind: startFrame, Request: request, HasInput: true}, frame{Kind: inputFrame, Data: []byte("x")}, frame{Kind: haltFrame}))
	f.Add(encode(frame{Kind: startFrame, Request: &launch.Request{Programs: []launch.Program{{Cmd: launch.Cmd{Path: "p"}}}}}))
	f.Add(encode(frame{Kind: startFrame}))
	f.Add([]byte("\xfc\x3f\xff\xff\xff"))
	f.Fuzz(func(t *testing.T, data []byte) {
		host := &inert{}
		_ = Serve(host, bytes.NewReader(data), io.Discard) // most inputs are refused
		for _, request := range host.requests {
			if len(request.Ranks()) < max(1, len(request.Programs)) {
				t.Errorf("accepted %+v", request)
			}
		}
	})
}

func TestBadAgentIsExplained(t *testing.T) {
	hello := banner + protocol + "\n"
	for says, want := range map[string]string{
		banner + "0\n":       `speaks protocol "0"`,
		hello + "\x03junk\n": "gob",
		hello + string(encode(frame{Kind: eventFrame, ID: 1, Event: launch.Event{Kind: launch.Output, Rank: 9}})): "unexpected message",
	} {
		name := t.TempDir() + "/says"
		if err := os.WriteFile(name, []byte(says), 0o600); err != nil {
			t.Fatal(err)
		}
		host := NewHost("far", []string{"sh", "-c", `cat "$0"; cat >/dev/null`, name})
		var stderr strings.Builder
		l := launch.New(launch.Options{Placer: only{host}, Stderr: &stderr})
		watchdog := time.AfterFunc(time.Minute, func() { l.Kill(99, "hung") })
		code := l.Run([]launch.Cmd{{Path: "p", N: 1}})
		watchdog.Stop()
		host.Close()
		if code != 1 || !strings.Contains(stderr.String(), want) {
			t.Errorf("want %q, got exit code %d and %q", want, code, stderr.String())
		}
	}
}

// only places one rank on its host.
type only struct{ host launch.Host }

func (only) Release([]launch.Host) {}
func (only) Slots() int            { return 1 }

func (o only) Place([]launch.Cmd, launch.Host) ([]launch.Host, error) {
	return []launch.Host{o.host}, nil
}
