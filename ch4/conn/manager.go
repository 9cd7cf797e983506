package conn

import (
	"context"
	"net/netip"
	"os"
	"sync"

	"go.uber.org/zap"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/shmmod"
)

// The manager owns the address tables, the transports, the listener and the goroutines of all connections.
// Communicators hold references to the tables of their members' jobs. When a table loses its last
// reference, its connections say goodbye, and when the last of them has ended, the table is freed.

// Config tells a manager who it is, and how to reach the rest of its job.
type Config struct {
	Job        av.JobID
	Secret     control.Secret
	Rank, Size int

	CPUs topology.CPUSet // that this process may run on

	SharedMemory bool // between processes on one host, rather than the netmod
	// Hosts, in tests, says which host each of the job's ranks is to behave as if it were on.
	Hosts []int
	// Netmod is called when the first peer needs the network.
	Netmod func() (netmod.Driver, error)
	// Locate returns where a rank of this job listens for other hosts.
	Locate func(rank int) ([]netip.AddrPort, error)

	// These four ask the launcher about a rank of this job. They are nil if it cannot be
	// asked, as under a launcher that ends the whole job at a death.
	Finalized func(rank int) bool                 // it has left in good order
	Exited    func(rank int) bool                 // its process has ended, or its host is lost
	GiveUp    func(rank int, reason string) error // records why we cannot connect to it
	GaveUp    func(rank int) string               // why it cannot connect to us, or ""

	Logger *zap.Logger
}

type table = av.Table[Conn]

// A Manager owns the connections of one rank.
type Manager struct {
	cfg     Config
	engine  *progress.Engine
	newPeer func() Peer
	shm     netmod.Transport // nil if it is switched off
	self    *Conn

	// The engine's lock guards these.
	tables     av.Manager[Conn]
	active     map[*table]map[*Conn]struct{} // the connections that are not idle
	transports []netmod.Transport
	clock      uint64
	queued     int // writes and closes of control sockets that have yet to be done
	finalizing bool

	listener *control.Listener
	life     context.Context // ends with Shutdown
	endLife  context.CancelFunc
	dialers  sync.WaitGroup

	// These locks are taken before the engine's, if at all.
	networksMu sync.Mutex
	networks   map[netip.Addr]netmod.Transport // by local address
	spareMu    sync.Mutex
	spare      shortage.Spare // see call.tellPeer
	turn       sync.Mutex     // see takeTurn
}

// Init makes the table of this process's own job, and returns that job's ranks. The entry of this
// process is Connected from the start, and the device supplies its link. The manager calls newPeer
// for each process that is used for the first time. Shutdown must follow even if Init fails.
func (m *Manager) Init(cfg Config, engine *progress.Engine, newPeer func() Peer) (world av.Group, err error) {
	m.cfg, m.engine, m.newPeer = cfg, engine, newPeer
	m.active = map[*table]map[*Conn]struct{}{}
	m.networks = map[netip.Addr]netmod.Transport{}
	m.life, m.endLife = context.WithCancel(context.Background())
	own, err := m.tables.Meet(cfg.Job, cfg.Size)
	if err != nil {
		return world, err
	}
	own.Secret = cfg.Secret
	m.self = m.entry(own, int32(cfg.Rank))
	m.self.state, m.self.process.PID = Connected, os.Getpid()
	m.self.process.Host, _ = os.Hostname() // only for error messages
	if cfg.SharedMemory {
		shm, err := shmmod.Open(engine)
		if err != nil {
			return world, err
		}
		m.shm = shm
		if err := m.addTransport(shm, false); err != nil {
			return world, err
		}
	}
	return own.World(), m.tables.Hold(own.World())
}

// addTransport has the engine poll a transport, until it stops.
func (m *Manager) addTransport(transport netmod.Transport, network bool) error {
	m.transports = append(m.transports, transport)
	return m.engine.Add(transport, network)
}

// Listen starts to answer calls from this host. The lock is not held.
func (m *Manager) Listen() (err error) {
	if err := m.spare.Keep(); err != nil {
		return err
	}
	secret := m.cfg.Secret.For(int32(m.cfg.Rank))
	m.listener, err = control.Listen(secret, m.cfg.Logger, func(raw *control.Conn) {
		_ = m.serve(raw, m.answer) // the caller reports a failed handshake
	})
	return err
}

// Shutdown cuts the connections that are left, whose peers see a death, and waits for their
// goroutines. The lock is not held.
func (m *Manager) Shutdown(why error) {
	if m.engine == nil { // Init was never reached
		return
	}
	m.engine.Lock()
	m.finalizing = true
	for _, conns := range m.active {
		for c := range conns {
			c.lose(left, why)
		}
	}
	m.endLife()
	m.engine.Unlock()
	if m.listener != nil {
		m.listener.Close()
		m.listener.Wait()
	}
	m.dialers.Wait()
	m.spare.Release()
}

// CloseTransports follows Shutdown, once the engine has stopped. The lock is not held.
func (m *Manager) CloseTransports() {
	for _, transport := range m.transports {
		if err := transport.Close(); err != nil {
			m.cfg.Logger.Warn("could not close a transport",
				zap.String("transport", transport.Name()), zap.Error(err))
		}
	}
	m.transports, m.networks, m.shm = nil, nil, nil
}

// Tick advances the clock that orders the making of communicators against goodbyes, and returns it.
func (m *Manager) Tick() uint64 {
	m.clock++
	return m.clock
}

// Now returns the last tick.
func (m *Manager) Now() uint64 { return m.clock }

func (m *Manager) entry(t *table, rank int32) *Conn {
	if t.Entries[rank] == nil {
		peer := m.newPeer()
		t.Entries[rank] = peer.conn()
		name := av.Name{Job: t.Job, Rank: rank}
		*peer.conn() = Conn{manager: m, peer: peer, table: t, process: Process{Name: name}}
	}
	return t.Entries[rank]
}

// Peer returns the record of a process, which it makes if need be. It fails on a stale handle.
func (m *Manager) Peer(h av.Handle) (Peer, error) {
	t, rank, err := m.tables.Lookup(h)
	if err != nil {
		return nil, err
	}
	return m.entry(t, rank).peer, nil
}

// Known returns the record of a process, or nil if it has never been used.
func (m *Manager) Known(h av.Handle) Peer {
	if t, rank, err := m.tables.Lookup(h); err == nil && t.Entries[rank] != nil {
		return t.Entries[rank].peer
	}
	return nil
}

// Hold takes a reference to the tables of a group's jobs.
func (m *Manager) Hold(g av.Group) error { return m.tables.Hold(g) }

// Release undoes Hold, and says goodbye to the jobs that nothing holds any more.
func (m *Manager) Release(g av.Group) { m.tables.Release(g, m.leave) }

// Holds reports whether a job's table is held.
func (m *Manager) Holds(job av.JobID) bool {
	t := m.tables.Find(job)
	return t != nil && t.Held()
}

// Jobs returns the jobs of a group, except those whose tables have been freed.
func (m *Manager) Jobs(g av.Group) (jobs []av.JobID) {
	for t := range m.tables.Of(g) {
		jobs = append(jobs, t.Job)
	}
	return jobs
}

// Count returns the number of tables, and of connections that are not idle.
func (m *Manager) Count() (tables, conns int) {
	for t := range m.tables.All() {
		tables++
		conns += len(m.active[t])
	}
	return tables, conns
}

func (m *Manager) freeIfIdle(t *table) {
	if len(m.active[t]) == 0 {
		delete(m.active, t)
		m.tables.Free(t) // unless it is held
	}
}

// A Card is all that a process of another job needs to reach this one.
type Card struct {
	Name    av.Name
	JobSize int
	Secret  control.Secret
	Addrs   []netip.AddrPort `json:",omitempty"`
}

// Card returns this process's business card. If other hosts are to use it, the manager starts to
// listen on the network. The lock is not held.
func (m *Manager) Card(otherHosts bool) (card Card, err error) {
	card = Card{Name: m.self.process.Name, JobSize: m.cfg.Size, Secret: m.cfg.Secret}
	if otherHosts {
		card.Addrs, err = m.listener.Expose()
	}
	return card, err
}

// Meet enters processes in the address tables, and returns their group, which it holds.
func (m *Manager) Meet(cards []Card) (av.Group, error) {
	handles := make([]av.Handle, len(cards))
	for i, card := range cards {
		known := m.tables.Find(card.Name.Job)
		t, err := m.tables.Meet(card.Name.Job, card.JobSize)
		if err != nil {
			return av.Group{}, fault.Port.Errorf("%w", err)
		}
		if known == nil {
			t.Secret = card.Secret
			defer m.freeIfIdle(t) // in case a card is bad
		}
		switch {
		case t.Secret != card.Secret:
			return av.Group{}, fault.Port.Errorf("a peer claims to be of a known job, but lacks its secret")
		case card.Name.Rank < 0 || int(card.Name.Rank) >= card.JobSize:
			return av.Group{}, fault.Port.Errorf("a peer claims rank %d in a job of %d",
				card.Name.Rank, card.JobSize)
		case t != m.self.table && len(card.Addrs) > 0:
			m.entry(t, card.Name.Rank).addrs = card.Addrs
		}
		handles[i] = t.Handle(card.Name.Rank)
	}
	group := av.NewGroup(len(handles), func(i int) av.Handle { return handles[i] })
	return group, m.tables.Hold(group)
}
