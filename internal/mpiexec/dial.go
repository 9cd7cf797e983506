package mpiexec

import (
	"cmp"
	"fmt"
	"os"
	"sync"

	"github.com/google/shlex"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/launch/hosts"
	"github.com/methane/methane/internal/launch/remote"
)

// A dialer decides how other hosts are reached.
type dialer struct {
	slurm bool
	ssh   []string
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
	return &dialer{slurm: slurm, ssh: ssh, agent: cmp.Or(os.Getenv("METHANE_AGENT"), self, "mpiexec")}, nil
}

// host is called under the pool's lock.
func (d *dialer) host(e hosts.Entry) launch.Host {
	argv := remote.SSH(d.ssh, e.Name, e.User, e.Port, d.agent)
	if d.slurm {
		argv = remote.Srun(e.Name, d.agent)
	}
	h := remote.NewHost(e.Name, argv)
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
