// Package remote runs ranks on other hosts. For each, mpiexec starts an agent,
// through ssh or srun, and talks to it over that command's standard input and
// output. Nothing of the user's is ever put on a command line.
//
// The agent prints a banner, and from then on both sides send frames. It is
// [launch.Local] behind a wire: requests and the calls of [launch.Agent] go out,
// and each [launch.Event] comes back. When its input ends it exits,
// and its ranks die with it.
package remote

import (
	"bufio"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"syscall"

	"github.com/methane/methane/internal/launch"
)

const (
	banner   = "methane agent, protocol "
	protocol = "4"
	maxFrame = 64 << 20
)

type frameKind int

const (
	// To the agent.
	startFrame    frameKind = iota + 1 // Request, HasInput
	pmiReplyFrame                      // Rank, Data
	haltFrame                          // answered by haltedFrame
	signalFrame                        // Signal
	inputFrame                         // Data, or none at the end; answered by inputTakenFrame

	// From the agent.
	eventFrame // Event
	haltedFrame
	inputTakenFrame
	pingFrame
)

// A frame is one call, about one launch request.
type frame struct {
	Kind     frameKind
	ID       int // of the launch request
	Rank     int
	Data     []byte
	Request  *launch.Request
	HasInput bool
	Signal   syscall.Signal
	Event    launch.Event
}

// A wire is one end of the connection. It follows each frame with a newline, as srun forwards
// only whole lines.
type wire struct {
	limit   io.LimitedReader
	in      *bufio.Reader
	decoder *gob.Decoder

	writing sync.Mutex
	out     *bufio.Writer
	encoder *gob.Encoder
}

func newWire(in io.Reader, out io.Writer) *wire {
	w := &wire{limit: io.LimitedReader{R: in, N: maxFrame}, out: bufio.NewWriter(out)}
	w.in = bufio.NewReader(&w.limit)
	w.decoder = gob.NewDecoder(w.in)
	w.encoder = gob.NewEncoder(w.out)
	return w
}

// write needs no error: when the output is broken, the input ends too.
func (w *wire) write(f frame) {
	w.writing.Lock()
	defer w.writing.Unlock()
	_ = errors.Join(w.encoder.Encode(f), w.out.WriteByte('\n'), w.out.Flush())
}

// awaitBanner skips whatever the user's login scripts print.
func (w *wire) awaitBanner() error {
	for {
		line, err := w.in.ReadString('\n')
		if err != nil {
			return err
		}
		switch _, version, found := strings.Cut(line[:len(line)-1], banner); {
		case version == protocol:
			return nil
		case found:
			return fmt.Errorf("its mpiexec speaks protocol %.20q, and this one %s", version, protocol)
		}
	}
}

// read returns io.EOF if the input ends between frames.
func (w *wire) read() (f frame, err error) {
	w.limit.N = maxFrame
	if err = w.decoder.Decode(&f); err != nil {
		if w.limit.N == 0 {
			err = fmt.Errorf("a message is longer than %d bytes", maxFrame)
		}
		return f, err
	}
	if end, err := w.in.ReadByte(); err != nil || end != '\n' {
		return f, errors.New("a message does not end where it should")
	}
	return f, nil
}
