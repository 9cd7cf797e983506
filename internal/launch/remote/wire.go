// Package remote runs ranks on other hosts. For each, mpiexec starts an agent,
// through ssh or srun, and talks to it over that command's standard input and
// output. Nothing of the user's is ever put on a command line.
//
// The agent prints a banner, and from then on both sides send frames. It is
// [launch.Local] behind a wire: requests and the calls of [launch.Agent] go out,
// and the calls of [launch.Observer] come back. When its input ends it exits,
// and its ranks die with it.
package remote

import (
	"bufio"
	"bytes"
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"sync"
	"syscall"

	"github.com/methane/methane/internal/launch"
)

const (
	banner   = "methane agent, protocol "
	protocol = "3"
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
	startedFrame    // Failure
	pmiRequestFrame // Rank, Data
	outputFrame     // Rank, Stream, Data
	exitedFrame     // Rank, Exit
	finishedFrame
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
	Failure  *launch.StartError
	Stream   launch.Stream
	Exit     launch.Exit
}

// A frameWriter follows each frame with a newline, as srun forwards only whole lines.
type frameWriter struct {
	mu      sync.Mutex
	w       io.Writer
	buf     bytes.Buffer
	encoder *gob.Encoder
}

func newFrameWriter(w io.Writer) *frameWriter {
	fw := &frameWriter{w: w}
	fw.encoder = gob.NewEncoder(&fw.buf)
	return fw
}

func (fw *frameWriter) write(f frame) error {
	fw.mu.Lock()
	defer fw.mu.Unlock()
	fw.buf.Reset()
	if err := fw.encoder.Encode(f); err != nil {
		return err
	}
	fw.buf.WriteByte('\n')
	_, err := fw.w.Write(fw.buf.Bytes())
	return err
}

type frameReader struct {
	limit   io.LimitedReader
	r       *bufio.Reader
	decoder *gob.Decoder
}

func newFrameReader(r io.Reader) *frameReader {
	fr := &frameReader{limit: io.LimitedReader{R: r, N: maxFrame}}
	fr.r = bufio.NewReader(&fr.limit)
	fr.decoder = gob.NewDecoder(fr.r)
	return fr
}

// awaitBanner skips whatever the user's login scripts print.
func (fr *frameReader) awaitBanner() error {
	for {
		line, err := fr.r.ReadBytes('\n')
		if err != nil {
			return err
		}
		if _, version, ok := bytes.Cut(line, []byte(banner)); ok {
			if string(version) != protocol+"\n" {
				return fmt.Errorf("its mpiexec speaks protocol %.20q, and this one %s", bytes.TrimSuffix(version, []byte("\n")), protocol)
			}
			return nil
		}
	}
}

// read returns io.EOF if the input ends between frames.
func (fr *frameReader) read() (f frame, err error) {
	fr.limit.N = maxFrame
	if err = fr.decoder.Decode(&f); err != nil {
		if fr.limit.N == 0 {
			err = fmt.Errorf("a message is longer than %d bytes", maxFrame)
		}
		return f, err
	}
	if end, err := fr.r.ReadByte(); err != nil || end != '\n' {
		return f, errors.New("a message does not end where it should")
	}
	return f, nil
}
