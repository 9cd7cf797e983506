package pmi

import (
	"context"
	"errors"
	"fmt"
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
	id := strconv.Itoa(c.lastChild)
	c.children[id] = ended
	c.mu.Unlock()
	child := Child{
		Ended: ended,
		Kill:  func() { c.conn.tell("cmd=spawn_kill id=" + id) },
		Release: func() {
			c.mu.Lock()
			delete(c.children, id)
			c.mu.Unlock()
			c.conn.tell("cmd=spawn_release id=" + id)
		},
	}

	request := formatSpawn(cmds, port, "id="+id+"\n", escape)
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

// formatSpawn returns a spawn request. It has a block of lines for each program, which ends
// with the lines in extra. quote is applied to the user's text.
func formatSpawn(cmds []Cmd, port, extra string, quote func(string) string) string {
	var b strings.Builder
	for i, cmd := range cmds {
		fmt.Fprintf(&b, "mcmd=spawn\nnprocs=%d\nexecname=%s\n", cmd.N, quote(cmd.Path))
		fmt.Fprintf(&b, "totspawns=%d\nspawnssofar=%d\nargcnt=%d\n", len(cmds), i+1, len(cmd.Args))
		for i, arg := range cmd.Args {
			fmt.Fprintf(&b, "arg%d=%s\n", i+1, quote(arg))
		}
		fmt.Fprintf(&b, "preput_num=1\npreput_key_0=%s\npreput_val_0=%s\n", parentKey, escape(port))
		var info []string
		addInfo := func(key string, values ...string) {
			for _, value := range values {
				n := len(info)
				info = append(info, fmt.Sprintf("info_key_%d=%s\ninfo_val_%d=%s\n", n, key, n, quote(value)))
			}
		}
		addInfo("hosts", cmd.Hosts...)
		addInfo("env", cmd.Env...)
		if cmd.Dir != "" {
			addInfo("wdir", cmd.Dir)
		}
		fmt.Fprintf(&b, "info_num=%d\n%s", len(info), strings.Join(info, ""))
		b.WriteString(extra + "endcmd\n")
	}
	return strings.TrimSuffix(b.String(), "\n")
}
