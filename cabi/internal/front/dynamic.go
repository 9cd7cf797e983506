package front

import (
	"cmp"
	"errors"
	"math"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"time"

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

func commSpawn(command, argv abi.Address, n int, hints abi.Handle, root int, c *comm, codes array) (abi.Handle, error) {
	return c.spawn(root, codes, n, func() ([]launch.Cmd, error) {
		cmd, err := newCmd(command, argv, n, hints)
		return []launch.Cmd{cmd}, err
	})
}

func commSpawnMultiple(count int, commands, argvs abi.Address, counts array, hints handles, root int, c *comm, codes array) (abi.Handle, error) {
	return c.spawn(root, codes, 0, func() ([]launch.Cmd, error) {
		if err := errors.Join(checkArray(commands, count), checkArray(counts.at, count), checkArray(abi.Address(hints), count)); err != nil {
			return nil, err
		}
		cmds := make([]launch.Cmd, count)
		for i := range cmds {
			var argv abi.Address
			if !argvs.Special() {
				argv = abi.Slice[abi.Address](argvs, count)[i]
			}
			var err error
			cmds[i], err = newCmd(abi.Slice[abi.Address](commands, count)[i], argv, counts.get(i), abi.Slice[abi.Handle](abi.Address(hints), count)[i])
			if err != nil {
				return nil, err
			}
		}
		return cmds, nil
	})
}

// spawn starts the commands that the root reads. A root that cannot read them goes on with
// none, so that the whole group fails together.
func (c *comm) spawn(root int, codes array, asked int, read func() ([]launch.Cmd, error)) (abi.Handle, error) {
	if err := c.checkRoot(root, abi.ErrRoot); err != nil {
		return 0, err
	}
	var cmds []launch.Cmd
	var unreadable error
	if c.Rank() != root {
		asked = 0
	} else if cmds, unreadable = read(); unreadable != nil {
		cmds = nil
	} else {
		adoptEnvironment()
		asked = 0
		for _, cmd := range cmds {
			asked += cmd.N
		}
	}
	inter, err := c.privately(func(over *coll.Comm) (*ch4.Comm, error) {
		return dynamic.Spawn(forever, c.rank.Session, over, root, cmds, true)
	})
	if unreadable != nil {
		err = unreadable
	} else if err == nil {
		asked = inter.Remote().Size
	}
	for i := 0; i < asked && !codes.at.Special(); i++ {
		codes.set(i, int(classOf(err)))
	}
	return c.adoptChild(inter, err)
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

func openPort() (string, error) {
	r, err := currentRank()
	if err != nil {
		return "", err
	}
	l, err := dynamic.Open(r.Session, true)
	if err != nil {
		return "", err
	}
	r.ports.Store(l.Port(), l)
	return l.Port(), nil
}

func closePort(port string) error {
	r, err := currentRank()
	if err != nil {
		return err
	}
	l, ok := r.ports.LoadAndDelete(port)
	if !ok {
		return abi.ErrPort.Errorf("it is not open in this process")
	}
	l.(*dynamic.Listener).Close()
	return nil
}

// portAt returns the port at the root. A null one reads as "", which fails on every rank.
func (c *comm) portAt(root int, port abi.Address) string {
	if c.Rank() != root || port.Special() {
		return ""
	}
	return port.String()
}

func commAccept(port abi.Address, root int, c *comm) (abi.Handle, error) {
	if err := c.checkRoot(root, abi.ErrRoot); err != nil {
		return 0, err
	}
	found, _ := c.rank.ports.Load(c.portAt(root, port))
	l, _ := found.(*dynamic.Listener)
	return c.adoptChild(c.privately(func(over *coll.Comm) (*ch4.Comm, error) { return dynamic.Accept(forever, over, root, l) }))
}

func commConnect(port abi.Address, h abi.Handle, root int, c *comm) (abi.Handle, error) {
	if err := c.checkRoot(root, abi.ErrRoot); err != nil {
		return 0, err
	}
	hints, unreadable := findInfo(h)
	if c.Rank() != root {
		hints, unreadable = nil, nil
	} else if unreadable != nil {
		port = 0 // so that the whole group fails together
	}
	h, err := c.adoptChild(c.privately(func(over *coll.Comm) (*ch4.Comm, error) {
		return dynamic.Connect(forever, over, root, c.portAt(root, port), connectTimeout(hints))
	}))
	return h, cmp.Or(unreadable, err)
}

// connectTimeout returns how long a client waits to be accepted, or 0 for no limit.
func connectTimeout(hints *info) time.Duration {
	text, _ := hints.get("timeout")
	if seconds, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, math.MaxInt32) * float64(time.Second))
	}
	return 3 * time.Minute
}

// privately joins c to another group. If c has only this rank, a copy stands in for it,
// because programs spawn and accept on MPI_COMM_SELF from several threads at once.
func (c *comm) privately(join func(over *coll.Comm) (*ch4.Comm, error)) (*ch4.Comm, error) {
	if c.Members().Size() > 1 {
		return join(c.takeTurn())
	}
	alone, err := c.subgroups.Subset(forever, []int{0}, 0, "copy")
	if err != nil {
		return nil, err
	}
	defer alone.Close()
	return join(coll.New(alone, c.rank.Check))
}

func commJoin(fd int) (abi.Handle, error) {
	r, err := currentRank()
	if err != nil {
		return 0, err
	}
	made, err := r.self.privately(func(self *coll.Comm) (*ch4.Comm, error) { return dynamic.Join(forever, r.Session, self, fd) })
	if err != nil {
		return 0, err
	}
	return r.newComm(made, nil, defaultSink().handler.Load()).register()
}

func commDisconnect(c *comm) error {
	if err := c.retire(); err != nil {
		return err
	}
	return withoutLeaks(dynamic.Disconnect(forever, c.Comm.Comm))
}

func publishName(service, port string) error {
	r, err := currentRank()
	if err != nil {
		return err
	}
	return r.names.PublishText(r.Session, service, port)
}

func unpublishName(service string) error {
	r, err := currentRank()
	if err != nil {
		return err
	}
	if err := r.names.Unpublish(service); err != nil {
		return abi.ErrService.Errorf("%w", err)
	}
	return nil
}

func lookupName(service string) (string, error) {
	port, err := dynamic.TryLookup(forever, service)
	if err == nil && port == "" {
		err = abi.ErrName.Errorf("%q", service)
	}
	return clip(port, abi.MaxPortName), err
}
