package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
	"slices"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/shortage"
)

// Local is the Host that this process runs on.
type Local struct{}

// Name returns the host's name.
func (Local) Name() string { return hostname() }

// Start starts the ranks as children of this process.
func (Local) Start(request *Request, stdin *os.File, observe func(Event)) Agent {
	a := &localAgent{request: request, observe: observe, processes: map[int]*process{}}
	go a.run(stdin)
	return a
}

type localAgent struct {
	request  *Request
	observe  func(Event)
	monitors sync.WaitGroup

	// mu is held while a rank starts, so that no signal can miss it.
	mu        sync.Mutex
	processes map[int]*process
	ending    bool
}

func (a *localAgent) run(stdin *os.File) {
	if !a.request.Detached {
		// Ranks inherit this thread's affinity and die with it. It is never
		// unlocked, so it ends with the agent.
		runtime.LockOSThread()
	}
	a.observe(Event{Kind: Started, Failure: a.startAll(stdin)})
	a.monitors.Wait()
	a.observe(Event{Kind: Finished})
}

func (a *localAgent) startAll(stdin *os.File) *StartError {
	ranks := a.request.Ranks()
	null, err := os.Open(os.DevNull)
	if err != nil {
		return startError(ranks[0], err)
	}
	defer null.Close()

	// Every program is looked up first, so that a typing mistake starts nothing.
	var images []*image // by local rank
	for _, p := range a.request.Programs {
		img, err := newImage(a.request, p.Cmd, len(ranks))
		if err != nil {
			return startError(ranks[len(images)], err)
		}
		images = append(images, slices.Repeat([]*image{img}, len(p.Ranks))...)
	}
	bind := func(int, int) error { return nil }
	if a.request.Bind {
		bind = newBinder()
	}
	for i, rank := range ranks {
		input := null
		if rank == 0 && stdin != nil {
			input = stdin
		}
		if err := bind(i, len(ranks)); err != nil {
			return startError(rank, fmt.Errorf("bind to cores: %w", err))
		}
		if err := a.start(rank, images[i].forRank(rank, i), input); err != nil {
			return startError(rank, err)
		}
	}
	return nil
}

func (a *localAgent) start(rank int, img image, stdin *os.File) error {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.ending {
		return nil // whatever ends the job is the cause to report
	}
	var p *process
	err := shortage.Open.Retry(context.Background(), func() (err error) {
		p, err = startProcess(img, stdin, a.request.Detached)
		return err
	})
	if err != nil {
		return err
	}
	a.processes[rank] = p
	// A terminal shows an unfinished line after a pause. Other outputs get it only if it is a
	// prompt, which means that rank 0 is blocked reading its input.
	var isPrompt [2]func() bool
	for stream, terminal := range a.request.Terminal {
		if terminal {
			isPrompt[stream] = func() bool { return true }
		} else if rank == 0 && !a.request.Spawned {
			isPrompt[stream] = func() bool { return awaitsInput(p.pid) }
		}
	}
	a.monitors.Go(func() { p.monitor(rank, a.observe, isPrompt) })
	return nil
}

func startError(rank int, err error) *StartError {
	code := 126
	if errors.Is(err, fs.ErrNotExist) {
		code = 127
	}
	return &StartError{code, fmt.Sprintf("cannot start rank %d on %s: %v", rank, hostname(), err)}
}

func (a *localAgent) SendPMI(rank int, lines string) {
	a.mu.Lock()
	p := a.processes[rank]
	a.mu.Unlock()
	if answer := pmi.AnswerIfStopped(lines, isStopped); answer != "" {
		a.observe(Event{Kind: PMILine, Rank: rank, Data: []byte(answer)})
	} else if p != nil {
		_, _ = p.socket.WriteString(lines) // a rank that is gone is reported by its exit
	}
}

func (a *localAgent) Halt() {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.ending = true
	for _, p := range a.processes {
		p.halt()
	}
}

func (a *localAgent) Signal(sig syscall.Signal) {
	a.mu.Lock()
	defer a.mu.Unlock()
	switch sig {
	case unix.SIGKILL, unix.SIGINT, unix.SIGTERM, unix.SIGHUP:
		a.ending = true
	}
	for _, p := range a.processes {
		p.signal(sig)
	}
}
