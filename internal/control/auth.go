package control

import (
	"cmp"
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
//	shared thresholds       ->
//	                        <-    shared thresholds; if they are equal, the caller is in
//
// A proof is a MAC of both greetings, of its sender's role, and of the listener's address,
// so that it cannot be passed on by somebody who listens at another.

// WireVersion changes with any message on the control socket or in a packet.
const WireVersion = 3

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
	magic         = "Methane\n"
	greetingBytes = len(magic) + 4 + 16
)

// errStranger means that the other end is not the process that the secret names.
var errStranger = errors.New("the other end does not know the secret")

// A VersionError means that the two processes were built with incompatible releases.
type VersionError struct{ Ours, Theirs uint32 }

func (e *VersionError) Error() string {
	return fmt.Sprintf("this process has wire version %d and its peer has %d: build both with the same release of Methane", e.Ours, e.Theirs)
}

// A TuningError means that the two processes differ in a threshold on which they must agree.
type TuningError struct{ Variable, Ours, Theirs string }

func (e *TuningError) Error() string {
	return fmt.Sprintf("%s is %s in this process and %s in its peer: give both the same value", e.Variable, e.Ours, e.Theirs)
}

func isIncompatible(err error) bool {
	return errors.As(err, new(*VersionError)) || errors.As(err, new(*TuningError))
}

// terms are what two processes must have in common.
type terms struct {
	version    uint32
	thresholds map[string]string // by variable
}

var ourTerms = terms{WireVersion, sharedThresholds()}

func sharedThresholds() map[string]string {
	values := map[string]string{}
	for _, setting := range tune.Settings() {
		if setting.Shared {
			values[setting.Variable] = setting.Value
		}
	}
	return values
}

func newGreeting(version uint32) []byte {
	nonce := NewSecret()
	return append(binary.BigEndian.AppendUint32([]byte(magic), version), nonce[:]...)
}

func readGreeting(r io.Reader) ([]byte, error) {
	greeting := make([]byte, greetingBytes)
	if _, err := io.ReadFull(r, greeting); err != nil {
		return nil, err
	}
	if string(greeting[:len(magic)]) != magic {
		return nil, errStranger
	}
	return greeting, nil
}

func readProof(r io.Reader, want []byte) error {
	got := make([]byte, len(want))
	if _, err := io.ReadFull(r, got); err != nil {
		return err
	}
	if !hmac.Equal(got, want) {
		return errStranger
	}
	return nil
}

func compareVersions(ours uint32, greeting []byte) error {
	if theirs := binary.BigEndian.Uint32(greeting[len(magic):]); theirs != ours {
		return &VersionError{ours, theirs}
	}
	return nil
}

func compareThresholds(ours, theirs map[string]string) error {
	for variable, value := range ours {
		if theirs[variable] != value {
			return &TuningError{variable, value, theirs[variable]}
		}
	}
	return nil
}

// greetListener is the caller's side.
func greetListener(socket net.Conn, secret Secret, our terms) error {
	ours := newGreeting(our.version)
	if _, err := socket.Write(ours); err != nil {
		return err
	}
	theirs, err := readGreeting(socket)
	if err != nil {
		return err
	}
	place := []byte(socket.RemoteAddr().String())
	if err := readProof(socket, secret.mac("listener", ours, theirs, place)); err != nil {
		return err
	}
	if _, err := socket.Write(secret.mac("caller", ours, theirs, place)); err != nil {
		return err
	}
	if err := compareVersions(our.version, theirs); err != nil {
		return err
	}
	// Until its thresholds come, the listener may yet hang up to make room for others.
	conn := Conn{socket: socket}
	var thresholds map[string]string
	if err := conn.Send(our.thresholds); err != nil {
		return err
	}
	if err := conn.Read(&thresholds); err != nil {
		return err
	}
	return cmp.Or(compareThresholds(our.thresholds, thresholds), removeDeadline(socket))
}

// greetCaller is the listener's side. It calls proven before it lets the caller in.
func greetCaller(socket net.Conn, secret Secret, our terms, proven func()) error {
	theirs, err := readGreeting(socket)
	if err != nil {
		return err
	}
	ours, place := newGreeting(our.version), []byte(socket.LocalAddr().String())
	if _, err := socket.Write(append(ours, secret.mac("listener", theirs, ours, place)...)); err != nil {
		return err
	}
	if err := readProof(socket, secret.mac("caller", theirs, ours, place)); err != nil {
		return err
	}
	if err := compareVersions(our.version, theirs); err != nil {
		return err
	}
	conn := Conn{socket: socket}
	var thresholds map[string]string
	if err := conn.Read(&thresholds); err != nil {
		return err
	}
	proven()
	return cmp.Or(conn.Send(our.thresholds), compareThresholds(our.thresholds, thresholds), removeDeadline(socket))
}
