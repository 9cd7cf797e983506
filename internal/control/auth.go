package control

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/internal/tune"
)

// The first messages on a socket. No wire version may change the first three:
//
//	caller                        listener
//	magic, version, nonce   ->
//	                        <-    magic, version, nonce, proof
//	proof                   ->
//	shared thresholds       ->    (in the same write)
//	                        <-    shared thresholds; if they are equal, the caller is in
//
// A challenge is the magic, the version and a nonce. A proof is a MAC of both challenges, of
// its sender's role, and of the listener's address, so that somebody who listens at another
// address cannot relay it.

// WireVersion changes with any message on the control socket or in a packet, with the layout of shared
// memory, and with the list of shared thresholds.
const WireVersion = 6

// A Secret is random, and known only to those who may connect.
type Secret [16]byte

// NewSecret returns a fresh secret.
func NewSecret() (s Secret) {
	rand.Read(s[:])
	return s
}

// For derives the secret of one of a job's ranks, so that a proof is good for that rank only.
func (s Secret) For(rank int32) Secret {
	return Secret(s.mac("rank", binary.BigEndian.AppendUint32(nil, uint32(rank))))
}

// socketName cannot be guessed, so no other user can take it first. Every user can list
// the names in use, so it differs from host to host.
func (s Secret) socketName() string {
	return hex.EncodeToString(s.mac("socket", []byte(topology.Network()))[:12])
}

func (s Secret) mac(purpose string, parts ...[]byte) []byte {
	mac := hmac.New(sha256.New, s[:])
	mac.Write([]byte(purpose))
	for _, part := range parts {
		mac.Write(part)
	}
	return mac.Sum(nil)
}

const (
	magic          = "Methane\n"
	challengeBytes = len(magic) + 4 + 16
)

// errWrongSecret means that the other end is not the process that the secret names.
var errWrongSecret = errors.New("the other end does not know the secret")

// An IncompatibleError means that the two processes were built with incompatible releases, or
// differ in a threshold on which they must agree.
type IncompatibleError struct{ error }

func isIncompatible(err error) bool { return errors.As(err, new(IncompatibleError)) }

// terms are what two processes must have in common.
type terms struct {
	version    uint32
	thresholds []byte // see tune.Shared
}

var ourTerms = terms{WireVersion, tune.Shared()}

func newChallenge(version uint32) []byte {
	nonce := NewSecret()
	return append(binary.BigEndian.AppendUint32([]byte(magic), version), nonce[:]...)
}

// An authenticator is one side of the first messages. After its first failure, its steps do nothing.
type authenticator struct {
	socket net.Conn
	terms
	err error
}

func (a *authenticator) write(data []byte) {
	if a.err == nil {
		_, a.err = a.socket.Write(data)
	}
}

// read returns n bytes. Unless they start as expected, the other end is a stranger.
func (a *authenticator) read(n int, expected []byte) []byte {
	data := make([]byte, n)
	if a.err == nil {
		_, a.err = io.ReadFull(a.socket, data)
	}
	if a.err == nil && !hmac.Equal(data[:len(expected)], expected) {
		a.err = errWrongSecret
	}
	return data
}

func (a *authenticator) compareVersions(challenge []byte) {
	if theirs := binary.BigEndian.Uint32(challenge[len(magic):]); a.err == nil && theirs != a.version {
		a.err = IncompatibleError{fmt.Errorf(
			"this process has wire version %d and its peer has %d: "+
				"build both with the same release of Methane",
			a.version, theirs)}
	}
}

// finish takes the other end's thresholds, and returns the result of the authentication.
func (a *authenticator) finish(theirs []byte) error {
	if a.err != nil {
		return a.err
	}
	if err := tune.CompareShared(a.thresholds, theirs); err != nil {
		return IncompatibleError{err}
	}
	return removeDeadline(a.socket)
}

// authenticateListener is the caller's side. Until the listener's thresholds have come, that may yet hang
// up to make room for others.
func authenticateListener(socket net.Conn, secret Secret, our terms) error {
	a := authenticator{socket: socket, terms: our}
	ours, place := newChallenge(our.version), []byte(socket.RemoteAddr().String())
	a.write(ours)
	theirs := a.read(challengeBytes, []byte(magic))
	a.read(sha256.Size, secret.mac("listener", ours, theirs, place))
	a.write(append(secret.mac("caller", ours, theirs, place), our.thresholds...))
	a.compareVersions(theirs)
	return a.finish(a.read(len(our.thresholds), nil))
}

// authenticateCaller is the listener's side. It calls decided once the caller has proved the secret or
// failed to, before that caller can know that it is in.
func authenticateCaller(socket net.Conn, secret Secret, our terms, decided func()) error {
	a := authenticator{socket: socket, terms: our}
	ours, place := newChallenge(our.version), []byte(socket.LocalAddr().String())
	theirs := a.read(challengeBytes, []byte(magic))
	a.write(append(ours, secret.mac("listener", theirs, ours, place)...))
	a.read(sha256.Size, secret.mac("caller", theirs, ours, place))
	a.compareVersions(theirs)
	thresholds := a.read(len(our.thresholds), nil)
	decided()
	a.write(our.thresholds)
	return a.finish(thresholds)
}
