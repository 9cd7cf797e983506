package launch

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/methane/methane/internal/pmi"
)

// A jobSpec says what job to start, and for whom. Only cmds is set for a launcher's first.
type jobSpec struct {
	cmds       []Cmd
	port       string
	parent     *job // nil once the job has reported its connection to it; the launcher's lock guards it
	parentRank int
	spawner    Host
	foreign    bool // the spawner uses another MPI library, which reports no connections
	// started is called when the job runs or has failed to, and ended when its first process ends.
	started, ended func(error)
}

func (r *jobSpec) spawned() bool { return r.spawner != nil }

// A job is the Observer of its agents and the pmi.Launcher of its server.
type job struct {
	jobSpec
	launcher *Launcher
	number   int

	// Set by run before any rank starts.
	placements []Placement
	server     *pmi.Server
	starts     chan *StartError
	finished   sync.WaitGroup

	mu     sync.Mutex
	agents map[Host]Agent
	failureLog
	cancelled bool // it is being ended from outside, so the exits of its ranks are not failures
	ending    bool // no more ranks may start
	killed    bool
	firstEnd  sync.Once
}

func (j *job) run() {
	err := j.launch()
	if j.spawned() {
		j.started(err)
	}
	j.finished.Wait()
	j.launcher.options.Placer.Release(j.placements)
	j.report()
}

// launch starts the ranks. If that fails it ends those that did start.
func (j *job) launch() error {
	err := validate(j.cmds)
	if err == nil {
		j.placements, err = j.launcher.options.Placer.Place(j.cmds, j.spawner)
	}
	if err != nil {
		return j.failToStart(&StartError{1, err.Error()})
	}
	requests, layout := j.plan()
	j.server = pmi.NewServer(layout, j)
	if j.foreign {
		j.connectForeign()
	}
	j.starts = make(chan *StartError, len(requests))

	j.mu.Lock()
	if j.ending {
		j.mu.Unlock()
		return errors.New("the job was ended before it started")
	}
	j.agents = make(map[Host]Agent, len(requests))
	j.finished.Add(len(requests))
	stdin := j.launcher.options.Stdin
	if j.spawned() {
		stdin = nil
	}
	for host, request := range requests {
		j.agents[host] = host.Start(request, stdin, j)
	}
	j.mu.Unlock()

	for range requests {
		if failure := <-j.starts; failure != nil {
			return j.failToStart(failure)
		}
	}
	return nil
}

// failToStart ends the job. A spawner gets the error back, so the launcher does not count it as a failure.
func (j *job) failToStart(err *StartError) error {
	if j.spawned() {
		markCancelled(j)
	}
	j.fail(failure{kind: unstartable, code: err.Code, text: err.Reason})
	j.kill()
	return err
}

func validate(cmds []Cmd) error {
	if len(cmds) == 0 {
		return errors.New("there is no program to start")
	}
	size := 0
	for _, cmd := range cmds {
		if cmd.N < 1 {
			return fmt.Errorf("%s: the number of ranks is %d; it must be at least 1", cmd.Path, cmd.N)
		}
		if size += min(cmd.N, pmi.MaxRanks+1); size > pmi.MaxRanks {
			return fmt.Errorf("a job may have at most %d ranks", pmi.MaxRanks)
		}
		for _, setting := range cmd.Env {
			if strings.Contains(setting, "\x00") {
				return fmt.Errorf("the variable %.40q holds a zero byte", setting)
			}
		}
	}
	return nil
}

// plan returns each host's launch request, and what the PMI server must know of the job.
func (j *job) plan() (map[Host]*Request, pmi.Layout) {
	l := j.launcher
	layout := pmi.Layout{
		// Other libraries name shared memory after the job, so it must be unique.
		Name:      fmt.Sprintf("methane_%x_%d", time.Now().UnixNano(), j.number),
		Universe:  l.options.Placer.Slots(),
		Parent:    j.port,
		Transient: l.detached,
		Recording: l.options.Collector.AddJob(j.number, len(j.placements), func(rank int) string { return j.placements[rank].Host.Name() }),
	}
	requests, nodes := map[Host]*Request{}, map[Host]int{}
	for rank, placement := range j.placements {
		request := requests[placement.Host]
		if request == nil {
			request = &Request{
				Size:     len(j.placements),
				Spawned:  j.spawned(),
				Bind:     l.options.Bind && !j.spawned(),
				Terminal: l.options.Terminal,
				Detached: l.detached,
			}
			nodes[placement.Host] = len(requests)
			requests[placement.Host] = request
		}
		// A host gets only the programs that it runs, as each comes with a whole environment.
		if last := len(request.Ranks) - 1; last < 0 || j.placements[request.Ranks[last].Rank].Program != placement.Program {
			request.Programs = append(request.Programs, j.cmds[placement.Program])
		}
		request.Ranks = append(request.Ranks, Rank{rank, len(request.Programs) - 1})
		layout.Nodes = append(layout.Nodes, nodes[placement.Host])
		layout.Programs = append(layout.Programs, placement.Program)
	}
	return requests, layout
}

func (j *job) Started(failure *StartError) { j.starts <- failure }

func (j *job) Finished() { j.finished.Done() }

func (j *job) HandlePMI(rank int, line string) {
	var err error
	if report, ok := pmi.ParseReport(line); !ok {
		err = j.server.Handle(rank, line)
	} else if err = j.handleReport(rank, report); err != nil {
		err = fmt.Errorf("bad report %.60q: %w", line, err)
	}
	if err != nil {
		j.fail(failure{kind: crash, code: 1, rank: rank, text: fmt.Sprintf("%s: %v", j.describe(rank, 0), err)})
		j.kill()
	}
}

func (j *job) SendPMI(rank int, lines string) {
	j.startedAgents()[j.placements[rank].Host].SendPMI(rank, lines)
}

func (j *job) Output(rank int, stream Stream, data []byte) {
	label := ""
	switch {
	case !j.launcher.options.Label:
	case j.spawned():
		label = fmt.Sprintf("[%d:%d] ", j.number, rank)
	default:
		label = fmt.Sprintf("[%d] ", rank)
	}
	j.launcher.console.write(stream, author{j, rank}, label, data)
}

func (j *job) Spawn(rank int, cmds []Cmd, port string, started, ended func(error)) (kill func()) {
	placement := j.placements[rank]
	r := jobSpec{cmds: cmds, port: port, parent: j, parentRank: rank, spawner: placement.Host, started: started, ended: ended}
	own := j.cmds[placement.Program]
	for i, cmd := range cmds {
		if cmd.Env == nil {
			r.foreign = true
			cmds[i].Env, cmds[i].Dir = own.Env, cmp.Or(cmd.Dir, own.Dir)
		}
	}
	return j.launcher.start(r).cancel
}

// describe names a rank in messages. pid is 0 if it is not known.
func (j *job) describe(rank, pid int) string {
	placement := j.placements[rank]
	who := fmt.Sprintf("rank %d (%s on %s", rank, filepath.Base(j.cmds[placement.Program].Path), placement.Host.Name())
	if j.spawned() {
		who = "spawned " + who
	}
	if pid != 0 {
		who += fmt.Sprintf(", pid %d", pid)
	}
	return who + ")"
}

func (j *job) startedAgents() map[Host]Agent {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.agents
}

func (j *job) signal(sig syscall.Signal) {
	for _, agent := range j.startedAgents() {
		agent.Signal(sig)
	}
}
