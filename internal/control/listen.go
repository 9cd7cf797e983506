package control

import (
	"fmt"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/internal/shortage"
	"github.com/methane/methane/internal/tune"
)

// Callers that have proved nothing get [tune.ProofTimeout] to do so, and a listener keeps only
// [tune.UnprovenCallers] of them. One more displaces the oldest from the origin that has most.
// An honest caller that is displaced calls again.

// A Listener accepts the callers that know its secret. It is reachable on this
// host from the start, and from others after [Listener.Expose].
type Listener struct {
	secret Secret
	serve  func(*Conn)
	log    *zap.Logger
	done   sync.WaitGroup

	mu       sync.Mutex
	sockets  []net.Listener
	addrs    []netip.AddrPort
	unproven []unproven // oldest first
	closed   bool
}

type unproven struct {
	net.Conn
	origin origin
}

// An origin tells apart the callers that may not trust each other.
type origin struct {
	host     netip.Addr // invalid on the Unix socket
	sameUser bool
}

func originOf(socket net.Conn) origin {
	if addr, ok := socket.RemoteAddr().(*net.TCPAddr); ok {
		return origin{host: addr.AddrPort().Addr()}
	}
	return origin{sameUser: sameUser(socket)}
}

// Listen calls serve, on a goroutine of its own, with each proven connection.
func Listen(secret Secret, log *zap.Logger, serve func(*Conn)) (*Listener, error) {
	socket, err := listen("unix", socketPath(secret.socketName()))
	if err != nil {
		return nil, fmt.Errorf("open control socket: %w", err)
	}
	l := &Listener{secret: secret, serve: serve, log: log}
	l.add(socket)
	return l, nil
}

// Expose opens the listener to other hosts, and returns the addresses to try.
func (l *Listener) Expose() ([]netip.AddrPort, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return nil, net.ErrClosed
	}
	if l.addrs != nil {
		return l.addrs, nil
	}
	addrs, err := Advertised()
	if err != nil || len(addrs) == 0 {
		return nil, shortage.Explain(err)
	}
	var bind string // every interface, unless there is only one address
	if len(addrs) == 1 {
		bind = addrs[0].String()
	}
	socket, err := listen("tcp", net.JoinHostPort(bind, "0"))
	if err != nil {
		return nil, fmt.Errorf("open control socket: %w", err)
	}
	port := uint16(socket.Addr().(*net.TCPAddr).Port)
	for _, addr := range addrs {
		l.addrs = append(l.addrs, netip.AddrPortFrom(addr, port))
	}
	l.add(socket)
	return l.addrs, nil
}

func (l *Listener) add(socket net.Listener) {
	l.sockets = append(l.sockets, socket)
	startAccepting(&l.done, socket, l.admit)
}

func (l *Listener) admit(socket net.Conn, short error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		socket.Close()
		return
	}
	if len(l.unproven) >= tune.UnprovenCallers {
		l.makeRoom()
	}
	waiting := unproven{socket, originOf(socket)}
	l.unproven = append(l.unproven, waiting)
	l.done.Go(func() {
		_ = socket.SetDeadline(time.Now().Add(tune.ProofTimeout)) // fails only if it is closed
		err := authenticateCaller(socket, l.secret, ourTerms, func() {
			l.mu.Lock()
			defer l.mu.Unlock()
			l.unproven = slices.DeleteFunc(l.unproven, func(u unproven) bool { return u == waiting })
		})
		if err == nil {
			l.serve(&Conn{socket: socket, short: short})
			return
		}
		socket.Close()
		level := zap.DebugLevel
		if isIncompatible(err) {
			level = zap.WarnLevel
		}
		l.log.Log(level, "refused a caller", zap.Error(err))
	})
}

// makeRoom hangs up on one caller, such that a flood from one origin displaces only itself.
func (l *Listener) makeRoom() {
	counts, most, loser := map[origin]int{}, 0, 0
	for i, waiting := range slices.Backward(l.unproven) {
		counts[waiting.origin]++
		if counts[waiting.origin] >= most {
			loser, most = i, counts[waiting.origin]
		}
	}
	l.unproven[loser].Close()
	l.unproven = slices.Delete(l.unproven, loser, loser+1)
}

// Close refuses further callers.
func (l *Listener) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	for _, socket := range l.sockets {
		socket.Close()
	}
	for _, waiting := range l.unproven {
		waiting.Close()
	}
}

// Wait returns when the listener is closed and every call of serve has returned.
func (l *Listener) Wait() { l.done.Wait() }
