package pmi

import (
	"context"
	"errors"
	"fmt"
	"hash/fnv"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/tune"
)

// chunkSize keeps a put within the 1,024 bytes that Slurm reads at once.
const chunkSize = 700

// A launcherKind is what a client knows about the server that it talks to. Methane's servers
// send theirs in the reply to init.
type launcherKind int32

const (
	foreign launcherKind = iota // plain PMI-1, as from Slurm
	hydra                       // plain PMI-1 with spawn
	mpiexec                     // Methane's launcher
	spawner                     // the process that spawned this job, which may exit first
)

// A client is the link to a launcher that speaks PMI-1.
type client struct {
	fd      int
	spawned bool

	// Set by the first open.
	self      identity
	conn      *conn
	kvsname   string
	recording string
	server    atomic.Int32                  // a launcherKind
	inspect   atomic.Pointer[func() string] // see question.go
	prepare   atomic.Pointer[func(Warning)] // see question.go
	wideAbort atomic.Bool                   // see connection.go

	mu        sync.Mutex
	snapshot  map[string]string     // a copy of the spawner's values, since it may exit first
	children  map[string]chan error // by id, the Ended of each spawned job
	lastChild int
}

func (c *client) kind() launcherKind { return launcherKind(c.server.Load()) }

func (c *client) native() bool { return c.kind() == mpiexec || c.kind() == spawner }

func (c *client) open(ctx context.Context) (identity, error) {
	if c.conn == nil {
		conn, err := newConn(c.fd, c.notified, c.orphaned)
		if err != nil {
			return identity{}, err
		}
		c.conn = conn
		c.snapshot = map[string]string{}
		c.children = map[string]chan error{}
	} else if c.kvsname != "" && !c.native() {
		return identity{}, errJoinedOnce
	}
	if err := c.conn.start(); err != nil {
		return identity{}, err
	}
	if err := c.handshake(ctx); err != nil {
		c.conn.stop()
		return identity{}, err
	}
	return c.self, nil
}

// handshake learns who this rank is: in one exchange from Methane's server, and in
// several from another.
func (c *client) handshake(ctx context.Context) error {
	hello, err := c.conn.call(ctx, "cmd=init pmi_version=1 pmi_subversion=1", "response_to_init")
	if err != nil {
		return err
	}
	if kind := hello.number("methane"); kind != 0 {
		c.server.Store(int32(kind))
		c.kvsname = hello["kvsname"]
		c.self.local = parseRanks(hello["ranks"], c.self.size)
		c.self.parent = hello.text("parent")
		c.recording = hello.text("record")
		return nil
	}

	c.conn.paced = true
	if os.Getenv("MPI_LOCALNRANKS") != "" {
		c.server.Store(int32(hydra))
	}
	reply, err := c.conn.call(ctx, "cmd=get_my_kvsname", "my_kvsname")
	if err != nil {
		return err
	}
	c.kvsname = reply["kvsname"]
	// A launcher need not publish a mapping; the local ranks then stay unknown.
	if mapping, err := c.getRaw(ctx, mappingKey); err == nil {
		c.self.local = localRanks(mapping, c.self.rank, c.self.size)
	}
	if c.spawned {
		port, err := c.getRaw(ctx, parentKey)
		if err != nil {
			return fmt.Errorf("ask for the parent's port: %w", err)
		}
		c.self.parent, err = url.QueryUnescape(port)
		return err
	}
	return nil
}

// notified handles a message that answers no request.
func (c *client) notified(m message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch m["cmd"] {
	case "entry":
		c.snapshot[m["key"]] = m["value"]
	case "inspect", "warning":
		go c.answer(m)
	case "spawn_ended":
		select {
		case c.children[m["id"]] <- m.err():
		default: // released
		}
	}
}

// orphaned ends a rank whose mpiexec has died. The kernel does that to the
// rank's process group, but a wrapper may have moved this process out of it.
func (c *client) orphaned() {
	if c.kind() == mpiexec {
		killSelf()
	}
}

func killSelf() { _ = unix.Kill(os.Getpid(), unix.SIGKILL) } // a process may always signal itself

// chunkKey names one piece of a value, within PMI-1's 64 bytes.
func chunkKey(name entry, chunk int) string {
	h := fnv.New64a()
	h.Write([]byte(name.key))
	return fmt.Sprintf("m%d-%d-%x-%d", name.join, name.rank, h.Sum64(), chunk)
}

// put stores a value in chunks, each of which starts with the number of chunks that follow it.
func (c *client) put(name entry, value string) error {
	text := escape(value)
	last := len(text) / chunkSize
	for i := range last + 1 {
		chunk := text[i*chunkSize : min((i+1)*chunkSize, len(text))]
		key := chunkKey(name, i)
		request := fmt.Sprintf("cmd=put kvsname=%s key=%s value=%d:%s", c.kvsname, key, last-i, chunk)
		if _, err := c.conn.call(context.Background(), request, "put_result"); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) get(name entry) (string, error) {
	var value strings.Builder
	for i := range 3*MaxValue/chunkSize + 1 {
		raw, err := c.getRaw(context.Background(), chunkKey(name, i))
		if err != nil {
			return "", err
		}
		following, chunk, _ := strings.Cut(raw, ":")
		value.WriteString(chunk)
		if following == "0" {
			return url.QueryUnescape(value.String())
		}
	}
	return "", errors.New("the value has no end")
}

func (c *client) getRaw(ctx context.Context, key string) (string, error) {
	if c.kind() == spawner {
		c.mu.Lock()
		defer c.mu.Unlock()
		value, ok := c.snapshot[key]
		if !ok {
			return "", errNoKey
		}
		return value, nil
	}
	reply, err := c.conn.call(ctx, "cmd=get kvsname="+c.kvsname+" key="+key, "get_result")
	return reply["value"], err
}

func (c *client) barrier(ctx context.Context) error {
	request := "cmd=barrier_in"
	if c.kind() == spawner {
		request += " process=" + processName(strconv.Itoa(os.Getpid()))
	} else if c.inspect.Load() != nil {
		request += " pid=" + strconv.Itoa(os.Getpid())
	}
	_, err := c.conn.call(ctx, request, "barrier_out")
	return err
}

// abort waits to be killed by Methane's launcher. If this rank exited at once, a peer
// could see it die, and fail in turn, before the launcher knew the cause.
func (c *client) abort(code int, message string) {
	request := c.abortRequest(c.wideAbort.Load()) + strconv.Itoa(code)
	if !c.native() {
		printBeforeAbort(message)
		c.conn.tell(request)
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), tune.AbortTimeout)
	defer cancel()
	request += " message=" + escape(message[:min(len(message), MaxLine/4)])
	// After a finalize the request is still sent, though nothing reads the answer.
	if _, err := c.conn.call(ctx, request, "abort_ack"); err != nil && !errors.Is(err, errLeft) {
		printAbort(message)
		if c.kind() == spawner {
			c.killOtherRanks()
		}
	}
}

func (c *client) finalize() error {
	defer c.conn.stop()
	_, err := c.conn.call(context.Background(), "cmd=finalize", "finalize_ack")
	if c.kind() == spawner && errors.Is(err, errLost) {
		return nil
	}
	return err
}

// clientOf returns job's connection to a launcher that speaks PMI-1. It returns nil if there is
// none, or if kinds are given and the launcher is of another.
func clientOf(job Job, kinds ...launcherKind) *client {
	if m, ok := job.(*member); ok {
		if c, ok := m.link.(*client); ok && (kinds == nil || slices.Contains(kinds, c.kind())) {
			return c
		}
	}
	return nil
}
