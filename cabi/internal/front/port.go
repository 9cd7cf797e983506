package front

import (
	"math"
	"strconv"
	"strings"
	"time"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/dynamic"
)

func openPort(r *instance) (string, error) {
	l, err := dynamic.Open(r.Session, true)
	if err != nil {
		return "", err
	}
	r.ports.Store(l.Port(), l)
	return l.Port(), nil
}

func closePort(r *instance, port string) error {
	l, ok := r.ports.LoadAndDelete(port)
	if !ok {
		return abi.ErrPort.Errorf("it is not open in this process")
	}
	l.(*dynamic.Listener).Close()
	return nil
}

// localroot reads the root of a collective on an intracommunicator.
func (c *call) localroot(i int) int {
	if uint(c.int(i)) >= c.peers {
		c.fail(badRank(abi.ErrRoot, c.int(i), int(c.peers)))
	}
	return c.int(i)
}

// portAt returns the port at the root. A null one reads as "", which fails on every rank.
func portAt(c *comm, root int, port abi.Address) string {
	if c.Rank() != root || port.Special() {
		return ""
	}
	return port.String()
}

func commAccept(port abi.Address, root int, c *comm) (abi.Handle, error) {
	found, _ := c.instance.ports.Load(portAt(c, root, port))
	l, _ := found.(*dynamic.Listener)
	return c.registerChild(joinGroups(c, func(over *coll.Comm) (*ch4.Comm, error) {
		return dynamic.Accept(forever, over, root, l)
	}))
}

func commConnect(port abi.Address, h abi.Handle, root int, c *comm) (abi.Handle, error) {
	hints, err := findInfo(h)
	if err != nil && c.Rank() == root {
		return 0, err
	}
	return c.registerChild(joinGroups(c, func(over *coll.Comm) (*ch4.Comm, error) {
		return dynamic.Connect(forever, over, root, portAt(c, root, port), connectTimeout(hints))
	}))
}

// connectTimeout returns how long a client waits to be accepted, or 0 for no limit.
func connectTimeout(hints *info) time.Duration {
	text, _ := hints.get("timeout")
	if seconds, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil && seconds >= 0 {
		return time.Duration(min(seconds, math.MaxInt32) * float64(time.Second))
	}
	return 3 * time.Minute
}

// joinGroups joins c to another group. If c has only this rank, a copy stands in for it,
// because programs spawn and accept on MPI_COMM_SELF from several threads at once.
func joinGroups(c *comm, join func(over *coll.Comm) (*ch4.Comm, error)) (*ch4.Comm, error) {
	if c.Members().Size() > 1 {
		return join(c.takeTurn())
	}
	alone, err := c.parent.Subset(forever, []int{0}, 0, "copy")
	if err != nil {
		return nil, err
	}
	defer alone.Close()
	return join(coll.New(alone, c.instance.Check))
}

func commJoin(r *instance, fd int) (abi.Handle, error) {
	made, err := joinGroups(r.self, func(self *coll.Comm) (*ch4.Comm, error) {
		return dynamic.Join(forever, r.Session, self, fd)
	})
	if err != nil {
		return 0, err
	}
	return r.newComm(made, nil, defaultObject().handler.Load()).register()
}

func commDisconnect(c *comm) error {
	if err := c.removeHandle(); err != nil {
		return err
	}
	return withoutLeaks(dynamic.Disconnect(forever, c.Comm.Comm))
}

func publishName(r *instance, service, port string) error {
	return dynamic.PublishText(r.Session, service, port)
}

func unpublishName(r *instance, service string) error {
	if err := dynamic.Unpublish(r.Session, service); err != nil {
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
