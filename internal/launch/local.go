package launch

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"runtime"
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
func (Local) Start(request *Request, stdin *os.File, observer Observer) Agent {
	c := &localAgent{request: request, observer: observer, processes: map[int]*process{}}
	go c.run(stdin)
	return c
}

type localAgent struct {
	request  *Request
	observer Observer
	monitors sync.WaitGroup

	// mu is held while a rank starts, so that no signal can miss it.
	mu        sync.Mutex
	processes map[int]*process
	ending    bool
}

func (c *localAgent) run(stdin *os.File) {
	if !c.request.Detached {
		// Ranks inherit this thread's affinity and die with it. It is never
		// unlocked, so it ends with the agent.
		runtime.LockOSThread()
	}
	c.observer.Started(c.startAll(stdin))
	c.monitors.Wait()
	c.observer.Finished()
}

func (c *localAgent) startAll(stdin *os.File) *StartError {
	null, err := os.Open(os.DevNull)
	if err != nil {
		return startError(c.request.Ranks[0].Rank, err)
	}
	defer null.Close()

	// Every program is looked up first, so that a typing mistake starts nothing.
	images := map[int]*image{}
	for _, r := range c.request.Ranks {
		if images[r.Program] == nil {
			if images[r.Program], err = newImage(c.request, c.request.Programs[r.Program]); err != nil {
				return startError(r.Rank, err)
			}
		}
	}
	bind := func(int, int) error { return nil }
	if c.request.Bind {
		bind = newBinder()
	}
	for i, r := range c.request.Ranks {
		input := null
		if r.Rank == 0 && stdin != nil {
			input = stdin
		}
		if err := bind(i, len(c.request.Ranks)); err != nil {
			return startError(r.Rank, fmt.Errorf("bind to cores: %w", err))
		}
		if err := c.start(r.Rank, images[r.Program].forRank(r.Rank, i), input); errors.Is(err, errEnding) {
			break // whatever ends the job is the cause to report
		} else if err != nil {
			return startError(r.Rank, err)
		}
	}
	return nil
}

var errEnding = errors.New("the job is ending")

func (c *localAgent) start(rank int, img image, stdin *os.File) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ending {
		return errEnding
	}
	var p *process
	err := shortage.Open.Retry(context.Background(), func() (err error) {
		p, err = startProcess(img, stdin, c.request.Detached)
		return err
	})
	if err != nil {
		return err
	}
	c.processes[rank] = p
	// Elsewhere than on a terminal, a line stays whole unless its rank waits for an answer.
	var isPrompt [2]func() bool
	for stream, terminal := range c.request.Terminal {
		if terminal {
			isPrompt[stream] = func() bool { return true }
		} else if rank == 0 && !c.request.Spawned {
			isPrompt[stream] = func() bool { return awaitsInput(p.pid) }
		}
	}
	c.monitors.Go(func() { p.monitor(rank, c.observer, isPrompt) })
	return nil
}

func startError(rank int, err error) *StartError {
	code := 126
	if errors.Is(err, fs.ErrNotExist) {
		code = 127
	}
	return &StartError{code, fmt.Sprintf("cannot start rank %d on %s: %v", rank, hostname(), err)}
}

func (c *localAgent) SendPMI(rank int, lines string) {
	c.mu.Lock()
	p := c.processes[rank]
	c.mu.Unlock()
	if q, asked := pmi.ParseQuestion(lines); asked && isStopped(q.PID) {
		c.observer.HandlePMI(rank, pmi.Report{Topic: pmi.Stopped, Question: q.Number}.String())
	} else if p != nil {
		_, _ = p.socket.WriteString(lines) // a rank that is gone is reported by its exit
	}
}

func (c *localAgent) Halt() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ending = true
	for _, p := range c.processes {
		p.halt()
	}
}

func (c *localAgent) Signal(sig syscall.Signal) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch sig {
	case unix.SIGKILL, unix.SIGINT, unix.SIGTERM, unix.SIGHUP:
		c.ending = true
	}
	for _, p := range c.processes {
		p.signal(sig)
	}
}
