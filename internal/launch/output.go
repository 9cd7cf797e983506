package launch

import (
	"bytes"
	"errors"
	"io"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/tune"
)

// maxDrain is the most that an ordinary process can leave in a pipe.
const maxDrain = 1 << 20

// A drainer reads a pipe or a socket. When the file's deadline passes, it still reads what
// the kernel has buffered. Then it returns io.EOF, or if drained is set, calls that and
// reads on without a deadline.
type drainer struct {
	file    *os.File
	drained func()
	late    int // bytes read after the deadline
}

func (d *drainer) Read(buf []byte) (int, error) {
	n, err := d.file.Read(buf)
	if !errors.Is(err, os.ErrDeadlineExceeded) {
		return n, err
	}
	if raw, err := d.file.SyscallConn(); err == nil && d.late < maxDrain {
		_ = raw.Control(func(fd uintptr) { n, _ = unix.Read(int(fd), buf) })
		if n > 0 {
			d.late += n
			return n, nil
		}
	}
	if d.drained == nil {
		return 0, io.EOF
	}
	setDeadline(time.Time{}, d.file)
	d.drained()
	return d.file.Read(buf)
}

// forwardLines passes what r yields to emit, cut after newlines. If r pauses within a line,
// isPrompt, which may be nil, is asked now and then whether to pass that on too.
func forwardLines(r io.Reader, isPrompt func() bool, emit func([]byte)) {
	var (
		mu    sync.Mutex
		held  []byte // the unfinished line
		pause *time.Timer
		delay time.Duration
	)
	flush := func() {
		if len(held) > 0 {
			emit(held)
			held = held[:0]
		}
	}
	paused := func() {
		mu.Lock()
		defer mu.Unlock()
		if len(held) == 0 || isPrompt() {
			flush()
			return
		}
		delay = min(2*delay, 10*tune.PromptDelay)
		pause.Reset(delay)
	}

	// Most ranks print little, so the buffer grows only for those that fill it.
	for buf := make([]byte, 512); ; {
		n, err := r.Read(buf)
		mu.Lock()
		end := bytes.LastIndexByte(buf[:n], '\n') + 1
		if err != nil || len(held)+n > tune.OutputMaxLine && end == 0 {
			end = n
		}
		if end > 0 || err != nil {
			held = append(held, buf[:end]...)
			flush()
		}
		held = append(held, buf[end:n]...)
		if isPrompt != nil && end < n {
			if pause == nil {
				pause = time.AfterFunc(tune.PromptDelay, paused)
			}
			delay = tune.PromptDelay
			pause.Reset(delay)
		}
		mu.Unlock()
		if err != nil {
			return
		}
		if n == len(buf) && n < 64<<10 {
			buf = make([]byte, 2*n)
		}
	}
}

// An author is a rank of a job, or the launcher itself if zero.
type author struct {
	job  *job
	rank int
}

// A console merges the output of many ranks without ever mixing two in a line.
type console struct {
	// One lock covers both streams, which often lead to the same place.
	mu      sync.Mutex
	writers [2]io.Writer // by Stream
	errs    [2]error     // the first failed write to each
	cursors [2]cursor
	joined  bool // the streams lead to the same place, and so share the first cursor
}

// A cursor says where the output stands.
type cursor struct {
	last    author
	midLine bool
}

func newConsole(stdout, stderr io.Writer) *console {
	joined := os.SameFile(fileInfo(stdout), fileInfo(stderr))
	return &console{writers: [2]io.Writer{stdout, stderr}, joined: joined}
}

// fileInfo returns nil, which is the same as no other, unless w is an open file.
func fileInfo(w io.Writer) (info os.FileInfo) {
	if file, ok := w.(*os.File); ok {
		info, _ = file.Stat()
	}
	return info
}

// write prints data, with label before each line.
func (c *console) write(stream Stream, by author, label string, data []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(data) == 0 || c.errs[stream] != nil {
		return
	}
	at := &c.cursors[stream]
	if c.joined {
		at = &c.cursors[0]
	}
	continues := *at == cursor{by, true}
	if label != "" {
		var labelled []byte
		for line := range bytes.Lines(data) {
			if len(labelled) > 0 || !continues {
				labelled = append(labelled, label...)
			}
			labelled = append(labelled, line...)
		}
		data = labelled
	}
	if at.midLine && !continues {
		data = slices.Concat([]byte("\n"), data)
	}
	*at = cursor{by, data[len(data)-1] != '\n'}
	_, c.errs[stream] = c.writers[stream].Write(data)
}

// lost returns the error that standard output was lost to, if any.
func (c *console) lost() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.errs[Stdout]
}
