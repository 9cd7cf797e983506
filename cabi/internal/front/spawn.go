package front

import (
	"cmp"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/dynamic"
	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/launch/hosts"
)

func commGetParent() (abi.Handle, error) {
	if c := parentComm.Load(); c != nil {
		return c.handle, nil
	}
	return abi.CommNull, nil
}

func commSpawn(
	command, argv abi.Address, n int, hints abi.Handle,
	root int, c *comm, codes array,
) (abi.Handle, error) {
	return spawn(c, root, codes, n, func() ([]launch.Cmd, error) {
		cmd, err := newCmd(command, argv, n, hints)
		return []launch.Cmd{cmd}, err
	})
}

func commSpawnMultiple(
	count int, commandsAt, argvs abi.Address, counts array, hintsAt abi.Address,
	root int, c *comm, codes array,
) (abi.Handle, error) {
	return spawn(c, root, codes, 0, func() ([]launch.Cmd, error) {
		commands, badCommands := sliceAt[abi.Address](commandsAt, count)
		hints, badHints := sliceAt[abi.Handle](hintsAt, count)
		err := cmp.Or(badCommands, checkArray(counts.at, count), badHints)
		cmds := make([]launch.Cmd, len(commands))
		for i := 0; i < count && err == nil; i++ {
			var argv abi.Address
			if !argvs.Special() {
				argv = abi.Slice[abi.Address](argvs, count)[i]
			}
			cmds[i], err = newCmd(commands[i], argv, counts.get(i), hints[i])
		}
		return cmds, err
	})
}

// spawn starts the commands that the root reads. A root that cannot read them goes on with
// none, so that the whole group fails together.
func spawn(c *comm, root int, codes array, asked int, read func() ([]launch.Cmd, error)) (abi.Handle, error) {
	var cmds []launch.Cmd
	var unreadable error
	if c.Rank() != root {
		asked = 0
	} else if cmds, unreadable = read(); unreadable != nil {
		cmds = nil
	} else {
		syncEnvironment()
		asked = 0
		for _, cmd := range cmds {
			asked += cmd.N
		}
	}
	inter, err := joinGroups(c, func(over *coll.Comm) (*ch4.Comm, error) {
		return dynamic.Spawn(forever, c.instance.Session, over, root, cmds, true)
	})
	if unreadable != nil {
		err = unreadable
	} else if err == nil {
		asked = inter.Remote().Size
	}
	for i := 0; i < asked && !codes.at.Special(); i++ {
		codes.set(i, int(classOf(err)))
	}
	return c.registerChild(inter, err)
}

func newCmd(command, argv abi.Address, n int, h abi.Handle) (launch.Cmd, error) {
	hints, err := findInfo(h)
	if err != nil {
		return launch.Cmd{}, err
	}
	if command.Special() || command.String() == "" || n < 1 {
		return launch.Cmd{}, abi.ErrArg.Errorf("a spawn needs a command, and at least one process")
	}
	cmd := launch.Cmd{Path: command.String(), Args: argv.Strings(), N: n}
	cmd.Dir, _ = hints.get("wdir")
	for _, key := range []string{"host", "hosts", "add-host"} {
		if list, ok := hints.get(key); ok {
			cmd.Hosts = append(cmd.Hosts, strings.Split(list, ",")...)
		}
	}
	for _, key := range []string{"hostfile", "add-hostfile", "machinefile"} {
		if name, ok := hints.get(key); ok {
			entries, err := hosts.ReadFile(name)
			if err != nil {
				return launch.Cmd{}, abi.ErrSpawn.Errorf("%s", err.Error())
			}
			for _, entry := range entries {
				cmd.Hosts = append(cmd.Hosts, entry.String())
			}
		}
	}
	if settings, ok := hints.get("env"); ok {
		cmd.Env = strings.FieldsFunc(settings, func(r rune) bool { return r == '\n' })
	}
	search, _ := hints.get("path")
	for _, dir := range filepath.SplitList(search) {
		candidate, err := filepath.Abs(filepath.Join(dir, cmd.Path))
		if _, missing := exec.LookPath(candidate); err == nil && missing == nil && !filepath.IsAbs(cmd.Path) {
			cmd.Path = candidate
		}
	}
	return cmd, nil
}
