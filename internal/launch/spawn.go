package launch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/methane/methane/internal/pmi"
)

// A Child is a spawned job.
type Child = pmi.Child

// Spawn starts cmds as one new job whose Parent is port. An empty Path is this
// executable, an empty Dir is the working directory, and Env adds to this
// process's environment.
//
// Methane's mpiexec starts the children of its ranks. Otherwise this process
// does, and serves them PMI for as long as it lives. Hydra is asked only for
// other hosts, because it lets a child's failure end the parent.
func Spawn(ctx context.Context, job pmi.Job, cmds []Cmd, port string) (*Child, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	cmds, err := complete(cmds)
	if err != nil {
		return nil, err
	}
	child, err := pmi.Spawn(ctx, job, cmds, port)
	if errors.Is(err, errors.ErrUnsupported) && otherHost(cmds) != "" {
		child, err = spawnThroughHydra(ctx, job, cmds, port)
	}
	if errors.Is(err, errors.ErrUnsupported) {
		child, err = spawnHere(cmds, port)
	}
	if err != nil {
		return nil, err
	}
	return &child, nil
}

// complete returns cmds with nothing left that depends on this process.
func complete(cmds []Cmd) ([]Cmd, error) {
	cmds = slices.Clone(cmds)
	for i := range cmds {
		cmd := &cmds[i]
		var err error
		if cmd.Path == "" {
			if cmd.Path, err = os.Executable(); err != nil {
				return nil, fmt.Errorf("find this executable: %w", err)
			}
		}
		if cmd.Dir, err = filepath.Abs(cmd.Dir); err != nil {
			return nil, fmt.Errorf("working directory: %w", err)
		}
		for _, setting := range cmd.Env {
			if strings.Index(setting, "=") < 1 {
				return nil, fmt.Errorf("the variable %.40q is not of the form NAME=value", setting)
			}
		}
		cmd.Env = append(os.Environ(), cmd.Env...)
	}
	return cmds, validate(cmds)
}

func spawnThroughHydra(ctx context.Context, job pmi.Job, cmds []Cmd, port string) (Child, error) {
	if err := locatePrograms(cmds); err != nil {
		return Child{}, err
	}
	var hosts []string
	for _, cmd := range cmds {
		entries := cmd.Hosts
		if len(entries) == 0 {
			entries = []string{hostname()}
		}
		for i, end := 0, len(hosts)+cmd.N; len(hosts) < end; i++ {
			entry := entries[i%len(entries)]
			name, count, counted := strings.Cut(entry, ":")
			slots, err := strconv.Atoi(count)
			badName := name == "" || name[0] == '-' || strings.ContainsAny(name, ", \t\n")
			if badName || counted && (err != nil || slots < 1) {
				return Child{}, fmt.Errorf("the host %q is not of the form name or name:slots", entry)
			}
			hosts = append(hosts, slices.Repeat([]string{name}, min(max(slots, 1), end-len(hosts)))...)
		}
	}
	return pmi.SpawnThroughHydra(ctx, job, cmds, hosts, port)
}

// locatePrograms gives each command the full path of its program. Hydra would end every
// job over one that is missing, or that only a look in the working directory finds.
func locatePrograms(cmds []Cmd) error {
	for i, cmd := range cmds {
		img, err := newImage(&Request{}, cmd, 1)
		if err != nil {
			return err
		}
		cmds[i].Path = img.path
	}
	return nil
}
