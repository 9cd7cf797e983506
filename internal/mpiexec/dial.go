package mpiexec

import (
	"cmp"
	"fmt"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/google/shlex"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/launch/hosts"
	"github.com/methane/methane/internal/launch/remote"
	"github.com/methane/methane/internal/pmi"
)

// A dialer decides how other hosts are reached.
type dialer struct {
	slurm bool
	ssh   []string // the client and its first options, which override those given here
	agent string
	hosts []*remote.Host
}

func newDialer(slurm bool) (*dialer, error) {
	ssh, err := shlex.Split(os.Getenv("METHANE_SSH"))
	if err != nil {
		return nil, fmt.Errorf("METHANE_SSH: %w", err)
	}
	if len(ssh) == 0 {
		ssh = []string{"ssh"}
	}
	self, _ := os.Executable() // without it, the other hosts look in their PATH
	agent := cmp.Or(os.Getenv("METHANE_AGENT"), self, "mpiexec")
	return &dialer{slurm: slurm, ssh: ssh, agent: agent}, nil
}

// command returns what starts the agent on a host. Under Slurm the agent gets all of the job's cores there.
func (d *dialer) command(e hosts.Entry) []string {
	if d.slurm {
		return []string{
			"srun", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--nodelist=" + e.Name,
			"--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--quiet", d.agent, remote.AgentFlag,
		}
	}
	argv := append(slices.Clip(d.ssh), "-T",
		"-o", "BatchMode=yes", "-o", "ConnectTimeout=30",
		"-o", "ServerAliveInterval=5", "-o", "ServerAliveCountMax=5")
	if e.User != "" {
		argv = append(argv, "-l", e.User)
	}
	if e.Port != 0 {
		argv = append(argv, "-p", strconv.Itoa(e.Port))
	}
	return append(argv, "--", e.Name, "exec "+pmi.ShellQuote(d.agent)+" "+remote.AgentFlag)
}

// host is called under the pool's lock.
func (d *dialer) host(e hosts.Entry) launch.Host {
	h := remote.NewHost(e.Name, d.command(e))
	d.hosts = append(d.hosts, h)
	return h
}

func (d *dialer) close() {
	var closing sync.WaitGroup
	for _, h := range d.hosts {
		closing.Go(h.Close)
	}
	closing.Wait()
}
