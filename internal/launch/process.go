package launch

import (
	"errors"
	"fmt"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/clofork"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/tune"
)

// pmiDescriptor follows a rank's three standard descriptors. The read end of its lifeline
// (see process) comes next.
const pmiDescriptor = 3

// A process is a rank on this host. Unless it is detached it leads a process
// group, so that signals reach the program behind a wrapper script too.
type process struct {
	pid      int
	socket   *os.File
	outputs  []*os.File // by Stream; nil if detached
	lifeline *os.File   // a pipe whose closing, as at our death, kills the group; nil if detached

	mu      sync.Mutex
	target  int // what kill(2) is given; 0 once that id may have been reused
	reaped  bool
	halted  bool
	dropped bool // its output is no longer waited for
}

func startProcess(img image, stdin *os.File, detached bool) (_ *process, err error) {
	p := &process{}
	defer func() {
		if err != nil {
			p.close()
		}
	}()

	ends, err := socketPair()
	if err != nil {
		return nil, os.NewSyscallError("socketpair", err)
	}
	_ = unix.SetNonblock(ends[0], true) // so that Go's poller serves it; it cannot fail on an open socket
	clofork.Set(ends[0])
	p.socket = os.NewFile(uintptr(ends[0]), "pmi")
	defer unix.Close(ends[1])
	files := []uintptr{stdin.Fd(), 1, 2, pmiDescriptor: uintptr(ends[1])}
	var rankEnd *os.File
	if !detached {
		for stream := range Stderr + 1 {
			r, w, err := os.Pipe()
			if err != nil {
				return nil, err
			}
			defer w.Close()
			p.outputs = append(p.outputs, r)
			files[1+stream] = w.Fd()
		}
		if rankEnd, p.lifeline, err = os.Pipe(); err != nil {
			return nil, err
		}
		defer rankEnd.Close()
		files = append(files, rankEnd.Fd())
	}

	// os.StartProcess would first start a throwaway process to probe for pidfds.
	attr := &syscall.ProcAttr{Dir: img.dir, Env: img.env, Files: files, Sys: processAttributes(detached)}
	if p.pid, err = forkExec(img.path, img.argv, attr); err != nil {
		return nil, fmt.Errorf("%s: %w", img.argv[0], err)
	}
	p.target = p.pid
	if !detached {
		p.target = -p.pid
		killGroupOnHangup(rankEnd, p.pid)
	}
	return p, nil
}

// monitor reports the process to observe until it has exited and its output has
// ended. What it leaves running in its group is then killed.
func (p *process) monitor(rank int, observe func(Event), isPrompt [2]func() bool) {
	var requests, outputs sync.WaitGroup
	caughtUp := make(chan struct{})
	requests.Go(func() {
		done := sync.OnceFunc(func() { close(caughtUp) })
		defer done()
		// A broken connection is reported by the rank's exit.
		for lines := pmi.NewScanner(&drainer{file: p.socket, drained: done}); lines.Scan(); {
			observe(Event{Kind: PMILine, Rank: rank, Data: lines.Bytes()})
		}
		if raw, err := p.socket.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { _ = unix.Shutdown(int(fd), unix.SHUT_RDWR) })
		}
	})
	for stream, pipe := range p.outputs {
		outputs.Go(func() {
			forwardLines(&drainer{file: pipe}, isPrompt[stream], func(data []byte) {
				observe(Event{Kind: Output, Rank: rank, Stream: Stream(stream), Data: data})
			})
		})
	}

	// The PMI requests that the rank has left in its socket are handled before its exit.
	exit := p.wait()
	setDeadline(time.Now(), p.socket)
	<-caughtUp
	observe(Event{Kind: Exited, Rank: rank, Exit: exit})

	outputs.Wait()
	p.signal(unix.SIGKILL)
	p.mu.Lock()
	p.target = 0
	p.mu.Unlock()
	p.close()
	requests.Wait()
}

func (p *process) wait() Exit {
	awaitExit(p.pid)
	var status unix.WaitStatus
	var err error = unix.EINTR
	for errors.Is(err, unix.EINTR) {
		_, err = unix.Wait4(p.pid, &status, 0, nil)
	}

	p.mu.Lock()
	defer p.mu.Unlock()
	p.reaped = true
	if p.target == p.pid {
		p.target = 0
	}
	if !p.dropped {
		// A wrapper that a signal ends leaves its program cleaning up.
		setDeadline(time.Now().Add(tune.InterruptGrace), p.outputs...)
	}
	exit := Exit{PID: p.pid, Halted: p.halted}
	switch {
	case err != nil: // the program that spawned it reaps children itself
	case status.Signaled():
		exit.Signal = status.Signal()
	default:
		exit.Code = status.ExitStatus()
	}
	return exit
}

// halt stops the process, and notes whether it was already dying of something else.
func (p *process) halt() {
	p.mu.Lock()
	if !p.reaped && !p.dropped {
		p.halted = !isDying(p.pid)
	}
	p.mu.Unlock()
	// A detached rank would stay stopped if this process exited just now.
	if p.lifeline != nil {
		p.signal(unix.SIGSTOP)
	}
}

func (p *process) signal(sig syscall.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.target != 0 {
		_ = unix.Kill(p.target, sig) // it may have gone already
	}
	if sig == unix.SIGKILL {
		p.dropped = true
		setDeadline(time.Now(), p.outputs...)
	}
}

func (p *process) close() {
	for _, f := range append([]*os.File{p.socket, p.lifeline}, p.outputs...) {
		f.Close() // which does nothing for nil
	}
}

func setDeadline(t time.Time, files ...*os.File) {
	for _, f := range files {
		_ = f.SetReadDeadline(t) // fails only once nothing reads f
	}
}
