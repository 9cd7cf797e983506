package control

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/methane/methane/internal/tune"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const patience = 90 * time.Second

func deadline(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	t.Cleanup(cancel)
	return ctx
}

func noError(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func nowhere() ([]netip.AddrPort, error) { return nil, nil }

// An echo is a listener that sends every text back, on its Unix socket and on loopback.
type echo struct {
	*Listener
	addr     net.Addr
	warnings *observer.ObservedLogs
}

func newEcho(t *testing.T, network string) *echo {
	core, warnings := observer.New(zap.WarnLevel)
	l, err := Listen(NewSecret(), zap.New(core), func(c *Conn) {
		defer c.Close()
		for text := ""; c.Read(&text) == nil && c.Send(text) == nil; {
		}
	})
	noError(t, err)
	t.Cleanup(func() {
		l.Close()
		l.Wait()
	})
	e := &echo{l, l.sockets[0].Addr(), warnings}
	if network == "tcp" {
		socket, err := net.Listen("tcp", "127.0.0.1:0")
		noError(t, err)
		l.add(socket)
		e.addr = socket.Addr()
	}
	return e
}

func onEachNetwork(t *testing.T, f func(t *testing.T, e *echo)) {
	for _, network := range []string{"unix", "tcp"} {
		t.Run(network, func(t *testing.T) { f(t, newEcho(t, network)) })
	}
}

func (e *echo) call(t *testing.T, secret Secret) (*Conn, error) {
	conn, err := Target{Secret: secret}.call(deadline(t), e.addr.Network(), e.addr.String())
	if err == nil {
		t.Cleanup(conn.Close)
		err = conn.socket.SetDeadline(time.Now().Add(patience))
	}
	return conn, err
}

// open opens a plain socket to the listener, and says something.
func (e *echo) open(t *testing.T, say []byte) net.Conn {
	socket, err := net.Dial(e.addr.Network(), e.addr.String())
	noError(t, err)
	t.Cleanup(func() { socket.Close() })
	noError(t, socket.SetDeadline(time.Now().Add(patience)))
	if _, err := socket.Write(say); !HungUp(err) {
		noError(t, err)
	}
	return socket
}

func echoes(conn *Conn) error {
	var text string
	if err := errors.Join(conn.Send("hello"), conn.Read(&text)); err != nil || text == "hello" {
		return err
	}
	return errors.New("the echo is " + text)
}

func wantHangUp(t *testing.T, socket net.Conn) {
	t.Helper()
	if _, err := io.ReadAll(socket); err != nil && !HungUp(err) {
		t.Fatal(err)
	}
}

func TestStrangersDisturbNeitherAListenerNorItsCallers(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, e *echo) {
		before, err := e.call(t, e.secret)
		noError(t, err)
		if _, err := e.call(t, NewSecret()); !errors.Is(err, ErrUnreachable) || !errors.Is(err, errWrongSecret) {
			t.Errorf("with a wrong secret: %v", err)
		}
		wantHangUp(t, e.open(t, bytes.Repeat([]byte("GET / "), 100)))
		wantHangUp(t, e.open(t, append(newChallenge(WireVersion), make([]byte, 32)...)))

		var silent []net.Conn
		for i := range 4 * tune.UnprovenCallers {
			silent = append(silent, e.open(t, newChallenge(WireVersion)[:i%(challengeBytes+1)]))
		}
		after, err := e.call(t, e.secret)
		noError(t, err)
		noError(t, errors.Join(echoes(before), echoes(after)))
		for _, socket := range silent[:len(silent)-tune.UnprovenCallers] {
			noError(t, socket.SetDeadline(time.Now().Add(tune.ProofTimeout/2))) // they were not left to time out
			wantHangUp(t, socket)
		}
		if e.warnings.Len() > 0 {
			t.Errorf("strangers can fill the log: %v", e.warnings.All())
		}
	})
}

// recorder keeps what is written to a socket.
type recorder struct {
	net.Conn
	said []byte
}

func (r *recorder) Write(data []byte) (int, error) {
	r.said = append(r.said, data...)
	return r.Conn.Write(data)
}

func TestARecordedProofIsOfNoUse(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, e *echo) {
		honest := &recorder{Conn: e.open(t, nil)}
		noError(t, authenticateListener(honest, e.secret, ourTerms))
		if bytes.Contains(honest.said, e.secret[:]) {
			t.Error("the secret crossed the socket")
		}
		wantHangUp(t, e.open(t, honest.said))
	})
}

func TestDifferentWireVersionsRefuseEachOther(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, e *echo) {
		socket := e.open(t, nil)
		got := authenticateListener(socket, e.secret, terms{WireVersion + 1, ourTerms.thresholds})
		want := fmt.Sprintf("wire version %d and its peer has %d", WireVersion+1, WireVersion)
		if !isIncompatible(got) || !strings.Contains(got.Error(), want) {
			t.Errorf("the caller got %v", got)
		}
		wantHangUp(t, socket)
		e.Close()
		e.Wait()
		if logged := e.warnings.FilterFieldKey("error").All(); len(logged) != 1 ||
			!strings.Contains(logged[0].ContextMap()["error"].(string), "the same release") {
			t.Errorf("the listener logged %v", logged)
		}
	})
}

func TestDifferentSharedThresholdsRefuseEachOther(t *testing.T) {
	const variable = "METHANE_TUNE_MEET_PAIRS"
	other := terms{version: WireVersion}
	for _, setting := range tune.Settings() {
		at := len(other.thresholds)
		if setting.Variable == variable {
			other.thresholds = binary.BigEndian.AppendUint64(other.thresholds, 7)
		} else if setting.Shared {
			other.thresholds = append(other.thresholds, ourTerms.thresholds[at:at+8]...)
		}
	}
	if len(other.thresholds) != len(ourTerms.thresholds) {
		t.Fatal("a local threshold is compared")
	}
	onEachNetwork(t, func(t *testing.T, e *echo) {
		socket := e.open(t, nil)
		got := authenticateListener(socket, e.secret, other)
		want := fmt.Sprintf("%s is 7 in this process and %d in its peer", variable, tune.MeetPairs)
		if !isIncompatible(got) || !strings.Contains(got.Error(), want) {
			t.Errorf("the caller got %v", got)
		}
		noError(t, socket.SetDeadline(time.Now().Add(patience)))
		wantHangUp(t, socket)
		e.Close()
		e.Wait()
		if logged := e.warnings.FilterFieldKey("error").All(); len(logged) != 1 ||
			!strings.Contains(logged[0].ContextMap()["error"].(string), variable) {
			t.Errorf("the listener logged %v", logged)
		}
	})
}

// The thresholds travel without their names, so the same wire version must mean the same list.
func TestTheWireVersionFixesTheListOfSharedThresholds(t *testing.T) {
	var names []string
	for _, setting := range tune.Settings() {
		if setting.Shared {
			names = append(names, setting.Variable)
		}
	}
	const want = "version 6, list 1ab3bf31"
	got := fmt.Sprintf("version %d, list %x", WireVersion, crc32.ChecksumIEEE(fmt.Append(nil, names)))
	if got != want {
		t.Errorf("got %q, want %q: a new list needs a new wire version. The list is %v", got, want, names)
	}
}

func TestNobodyListeningIsUnreachable(t *testing.T) {
	if _, err := (Target{Secret: NewSecret(), Locate: nowhere}).Dial(deadline(t)); !errors.Is(err, ErrUnreachable) {
		t.Errorf("got %v", err)
	}
}

func TestAnOversizedMessageIsRefusedOnItsHeader(t *testing.T) {
	near, far := net.Pipe()
	defer near.Close()
	noError(t, near.SetDeadline(time.Now().Add(patience)))
	var peer sync.WaitGroup
	defer peer.Wait()
	peer.Go(func() { _, _ = far.Write(binary.BigEndian.AppendUint32(nil, MaxMessage+1)) })
	if err := (&Conn{socket: near}).Read(new(string)); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v", err)
	}
}

func TestFilesArriveAndTooManyAreRefused(t *testing.T) {
	counts := make(chan int, 2)
	l, err := Listen(NewSecret(), zap.NewNop(), func(c *Conn) {
		defer c.Close()
		defer close(counts)
		for {
			files, err := c.Receive(new(int))
			if err != nil {
				return
			}
			counts <- len(files)
			CloseFiles(files)
		}
	})
	noError(t, err)
	defer l.Close()
	conn, err := Target{Secret: l.secret}.Dial(deadline(t))
	noError(t, err)
	var files []*os.File
	for _, n := range []int{maxFiles, 4 * maxFiles} {
		for len(files) < n {
			files = append(files, os.Stderr)
		}
		noError(t, conn.Send(n, files...))
	}
	conn.Close()
	if first, second := <-counts, <-counts; first != maxFiles || second != 0 {
		t.Errorf("%d files arrived, and then %d", first, second)
	}
}

func TestACrowdOfCallersAllGetThrough(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, e *echo) {
		var crowd sync.WaitGroup
		for range 8 * tune.UnprovenCallers {
			crowd.Go(func() {
				conn, err := e.call(t, e.secret)
				if err == nil {
					err = echoes(conn)
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		crowd.Wait()
	})
}

func TestAFloodDisplacesOnlyItself(t *testing.T) {
	e := newEcho(t, "tcp")
	slow, err := net.Dial("unix", e.sockets[0].Addr().String())
	noError(t, err)
	defer slow.Close()
	noError(t, slow.SetDeadline(time.Now().Add(patience)))
	// The flood comes between the listener's challenge and the caller's proof.
	noError(t, authenticateListener(&interrupted{slow, sync.OnceFunc(func() {
		for range 4 * tune.UnprovenCallers {
			_, err := io.ReadFull(e.open(t, newChallenge(WireVersion)), make([]byte, challengeBytes))
			noError(t, err)
		}
	})}, e.secret, ourTerms))
}

// interrupted is a socket that does something else after each read.
type interrupted struct {
	net.Conn
	meanwhile func()
}

func (i *interrupted) Read(data []byte) (int, error) {
	defer i.meanwhile()
	return i.Conn.Read(data)
}

func TestARelayAtAnotherAddressIsAStranger(t *testing.T) {
	onEachNetwork(t, func(t *testing.T, e *echo) {
		relay, err := net.Listen("tcp", "127.0.0.1:0")
		noError(t, err)
		var copying sync.WaitGroup
		defer copying.Wait()
		defer relay.Close()
		onward := e.open(t, nil)
		defer onward.Close()
		copying.Go(func() {
			if caller, err := relay.Accept(); err == nil {
				defer caller.Close()
				copying.Go(func() { _, _ = io.Copy(onward, caller) })
				_, _ = io.Copy(caller, onward)
			}
		})
		if _, err := (Target{Secret: e.secret}).call(deadline(t), "tcp", relay.Addr().String()); !errors.Is(err, errWrongSecret) {
			t.Errorf("got %v", err)
		}
	})
}

func TestAnOversizedMessageIsNotSent(t *testing.T) {
	if testing.Short() {
		t.Skip("encodes 256 MiB")
	}
	e := newEcho(t, "unix")
	conn, err := e.call(t, e.secret)
	noError(t, err)
	if err := conn.Send(make([]byte, MaxMessage/4*3)); err == nil || !strings.Contains(err.Error(), "over the limit") {
		t.Errorf("got %v", err)
	}
	noError(t, echoes(conn))
}
