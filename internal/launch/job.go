package launch

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/methane/methane/internal/explain"
	"github.com/methane/methane/internal/pmi"
)

// A job observes its agents, and is the pmi.Launcher of its server.
type job struct {
	launcher *Launcher
	number   int
	cmds     []Cmd

	// Only a spawned job has these.
	spawner    Host
	port       string
	parentRank int
	foreign    bool // the spawner uses another MPI library, which reports no connections
	// started is called when the job runs or has failed to, and ended when its first process ends.
	started, ended func(error)
	firstEnd       sync.Once

	// Set by launch before any rank starts.
	hosts    []Host // by rank
	programs []int  // by rank, the index in cmds
	server   *pmi.Server
	starts   chan *StartError
	finished sync.WaitGroup

	// The launcher's lock guards the rest.
	parent *job // nil once the job has reported its connection to it
	agents map[Host]Agent
	failureLog
	cancelled bool // it is being ended from outside, so the exits of its ranks are not failures
	ending    bool // no more ranks may start
	killed    bool
}

func (j *job) spawned() bool { return j.spawner != nil }

func (j *job) run() {
	err := j.launch()
	if err != nil && j.spawned() {
		j.cancel() // the spawner gets the error, so it is no failure of the launcher's
	} else if err != nil {
		code := 1
		if unstarted, ok := errors.AsType[*StartError](err); ok {
			code = unstarted.Code
		}
		j.fail(failure{kind: unstartable, code: code, text: err.Error()})
		j.kill()
	}
	if j.spawned() {
		j.started(err)
	}
	j.finished.Wait()
	j.launcher.options.Placer.Release(j.hosts)
	if j.cause.kind != 0 { // with the agents finished, nothing writes it any more
		j.printOnce(j.cause)
	}
}

// launch starts the ranks. If it fails, some may have started.
func (j *job) launch() (err error) {
	l := j.launcher
	if err := validate(j.cmds); err != nil {
		return err
	}
	if j.hosts, err = l.options.Placer.Place(j.cmds, j.spawner); err != nil {
		return err
	}
	requests, layout := j.plan()
	j.server = pmi.NewServer(layout, j)
	if j.foreign {
		j.connectForeign()
	}
	j.starts = make(chan *StartError, len(requests))
	stdin := l.options.Stdin
	if j.spawned() {
		stdin = nil
	}

	l.mu.Lock()
	if j.ending {
		l.mu.Unlock()
		return errors.New("the job was ended before it started")
	}
	j.agents = map[Host]Agent{}
	j.finished.Add(len(requests))
	for host, request := range requests {
		j.agents[host] = host.Start(request, stdin, j.observe)
	}
	l.mu.Unlock()

	for range requests {
		if failure := <-j.starts; failure != nil {
			return failure
		}
	}
	return nil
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
	for program, cmd := range j.cmds {
		j.programs = append(j.programs, slices.Repeat([]int{program}, cmd.N)...)
	}
	hostOf := func(rank int) string { return j.hosts[rank].Name() }
	layout := pmi.Layout{
		// Other libraries name shared memory after the job, so it must be unique.
		Name:      fmt.Sprintf("methane_%x_%d", time.Now().UnixNano(), j.number),
		Programs:  j.programs,
		Universe:  l.options.Placer.Slots(),
		Parent:    j.port,
		Transient: l.detached,
		Recording: l.options.Collector.AddJob(j.number, len(j.hosts), hostOf),
	}
	requests := map[Host]*Request{}
	nodes := map[Host]int{}
	latest := map[Host]int{} // the program of each host's latest rank
	for rank, host := range j.hosts {
		request, known := requests[host]
		if !known {
			request = &Request{
				Size:     len(j.hosts),
				Spawned:  j.spawned(),
				Bind:     l.options.Bind && !j.spawned(),
				Terminal: l.options.Terminal,
				Detached: l.detached,
			}
			nodes[host] = len(requests)
			requests[host] = request
		}
		// A host gets only the programs that it runs, as each comes with a whole environment.
		if program := j.programs[rank]; !known || latest[host] != program {
			latest[host] = program
			request.Programs = append(request.Programs, Program{Cmd: j.cmds[program]})
		}
		p := &request.Programs[len(request.Programs)-1]
		p.Ranks = append(p.Ranks, rank)
		layout.Nodes = append(layout.Nodes, nodes[host])
	}
	return requests, layout
}

func (j *job) observe(e Event) {
	switch e.Kind {
	case Started:
		j.starts <- e.Failure
	case PMILine:
		if err := j.server.Handle(e.Rank, string(e.Data)); err != nil {
			text := j.describe(e.Rank, 0) + ": " + err.Error()
			j.fail(failure{kind: crash, code: 1, rank: e.Rank, text: text})
			j.kill()
		}
	case Output:
		label := ""
		if j.launcher.options.Label {
			label = "[" + j.id(e.Rank).String() + "] "
		}
		j.launcher.console.write(e.Stream, author{j, e.Rank}, label, e.Data)
	case Exited:
		j.exited(e.Rank, e.Exit)
	case Finished:
		j.finished.Done()
	}
}

func (j *job) SendPMI(rank int, lines string) {
	j.startedAgents()[j.hosts[rank]].SendPMI(rank, lines)
}

func (j *job) Record(rank int, data string) error {
	return j.launcher.options.Collector.Add(j.id(rank), data)
}

func (j *job) Spawn(rank int, cmds []Cmd, port string, started, ended func(error)) (kill func()) {
	child := &job{
		cmds:       cmds,
		spawner:    j.hosts[rank],
		port:       port,
		parent:     j,
		parentRank: rank,
		started:    started,
		ended:      ended,
	}
	own := j.cmds[j.programs[rank]]
	for i, cmd := range cmds {
		if cmd.Env == nil {
			child.foreign = true
			cmds[i].Env, cmds[i].Dir = own.Env, cmp.Or(cmd.Dir, own.Dir)
		}
	}
	j.launcher.start(child)
	return child.cancel
}

func (j *job) id(rank int) explain.ID { return explain.ID{Job: j.number, Rank: rank} }

// describe names a rank in messages. pid is 0 if it is not known.
func (j *job) describe(rank, pid int) string {
	program := filepath.Base(j.cmds[j.programs[rank]].Path)
	who := fmt.Sprintf("rank %d (%s on %s", rank, program, j.hosts[rank].Name())
	if j.spawned() {
		who = "spawned " + who
	}
	if pid != 0 {
		who += fmt.Sprintf(", pid %d", pid)
	}
	return who + ")"
}

// startedAgents returns nil until the ranks are being started.
func (j *job) startedAgents() map[Host]Agent {
	j.launcher.mu.Lock()
	defer j.launcher.mu.Unlock()
	return j.agents
}

func (j *job) signal(sig syscall.Signal) {
	for _, agent := range j.startedAgents() {
		agent.Signal(sig)
	}
}
