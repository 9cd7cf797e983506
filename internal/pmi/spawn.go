package pmi

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// A Cmd is one program of a job.
type Cmd struct {
	Path      string
	Args, Env []string
	Dir       string
	Hosts     []string // each is name or name:slots
	N         int
}

// A Child is a job that a launcher has started at a rank's request.
type Child struct {
	// Ended gets a description when the first of the job's processes ends.
	Ended <-chan error
	// Kill ends the job, which then does not count as a failure. Release must be the last
	// call. It stops following the job, which the launcher reaps whenever it ends.
	Kill, Release func()
}

// Spawn asks Methane's mpiexec to start cmds, whose Env must be complete, as one
// job whose Parent is port. It returns [errors.ErrUnsupported] if job has
// another launcher, or none.
func Spawn(ctx context.Context, job Job, cmds []Cmd, port string) (Child, error) {
	c, err := launcherOf(job, mpiexec)
	if err != nil {
		return Child{}, err
	}
	ended := make(chan error, 1)
	c.mu.Lock()
	c.lastChild++
	number := c.lastChild
	c.children[number] = ended
	c.mu.Unlock()

	// These fail only if the launcher is gone, and then so is the child.
	id := strconv.Itoa(number)
	child := Child{
		Ended: ended,
		Kill:  func() { _ = c.conn.send("cmd=spawn_kill id=" + id) },
		Release: func() {
			c.mu.Lock()
			delete(c.children, number)
			c.mu.Unlock()
			_ = c.conn.send("cmd=spawn_release id=" + id)
		},
	}

	blocks := make([]string, len(cmds))
	for i, cmd := range cmds {
		info := []setting{{"wdir", escape(cmd.Dir)}}
		for _, host := range cmd.Hosts {
			info = append(info, setting{"host", escape(host)})
		}
		for _, env := range cmd.Env {
			info = append(info, setting{"env", escape(env)})
		}
		argv := slices.Concat([]string{cmd.Path}, cmd.Args)
		for j, arg := range argv {
			argv[j] = escape(arg)
		}
		blocks[i] = spawnBlock(argv, cmd.N, i, len(cmds), port, info) + "id=" + id + "\nendcmd"
	}
	request := strings.Join(blocks, "\n")
	err = checkSpawnSize(request)
	if err == nil {
		_, err = c.conn.call(ctx, request, "spawn_result"+id)
	}
	if err != nil {
		child.Kill()
		child.Release()
		return Child{}, err
	}
	return child, nil
}

// launcherOf returns job's connection, if that is to the given kind of launcher.
func launcherOf(job Job, kind launcherKind) (*client, error) {
	if m, ok := job.(*member); ok && m.left.Load() {
		return nil, errLeft
	}
	if c := clientOf(job, kind); c != nil {
		return c, nil
	}
	return nil, errors.ErrUnsupported
}

// checkSpawnSize refuses a request that is over the server's limits, for which that would end the job.
func checkSpawnSize(request string) error {
	if len(request) > maxSpawn {
		return fmt.Errorf("the arguments and environment take more than %d bytes", maxSpawn)
	}
	for line := range strings.Lines(request) {
		if len(line) >= MaxLine {
			return errors.New("an argument or a variable is too long")
		}
	}
	return nil
}

// A setting is a key and its value.
type setting struct{ key, value string }

// spawnBlock returns the lines that ask for one program of a job, without endcmd.
func spawnBlock(argv []string, n, index, total int, port string, info []setting) string {
	var b strings.Builder
	fmt.Fprintf(&b, "mcmd=spawn\nnprocs=%d\nexecname=%s\ntotspawns=%d\nspawnssofar=%d\n", n, argv[0], total, index+1)
	fmt.Fprintf(&b, "argcnt=%d\n", len(argv)-1)
	for i, arg := range argv[1:] {
		fmt.Fprintf(&b, "arg%d=%s\n", i+1, arg)
	}
	fmt.Fprintf(&b, "preput_num=1\npreput_key_0=%s\npreput_val_0=%s\ninfo_num=%d\n", parentKey, escape(port), len(info))
	for i, s := range info {
		fmt.Fprintf(&b, "info_key_%d=%s\ninfo_val_%d=%s\n", i, s.key, i, s.value)
	}
	return b.String()
}
