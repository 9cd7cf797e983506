package control

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"net"
	"runtime"
	"testing"
)

// A script is a socket whose other end says some bytes and hangs up.
type script struct {
	net.Conn
	said *bytes.Reader
}

func (s script) Read(data []byte) (int, error) { return s.said.Read(data) }
func (script) Write(data []byte) (int, error)  { return len(data), nil }
func (script) LocalAddr() net.Addr             { return &net.UnixAddr{Name: "script"} }
func (s script) RemoteAddr() net.Addr          { return s.LocalAddr() }

func FuzzAuthentication(f *testing.F) {
	f.Add([]byte(magic))
	f.Add([]byte("SSH-2.0-OpenSSH_9.2p1 Debian-2\r\n"))
	f.Add(append(newChallenge(WireVersion), make([]byte, 33)...))
	f.Add(append(newChallenge(WireVersion+1), make([]byte, 33)...))
	f.Fuzz(func(t *testing.T, said []byte) {
		for _, err := range []error{
			authenticateCaller(script{said: bytes.NewReader(said)}, Secret{1}, ourTerms, func() {}),
			authenticateListener(script{said: bytes.NewReader(said)}, Secret{1}, ourTerms),
		} {
			// Not even a wrong version is believed without a proof.
			if err != errWrongSecret && !HungUp(err) { //nolint:errorlint // it is never wrapped
				t.Errorf("got %v", err)
			}
		}
	})
}

func FuzzFrames(f *testing.F) {
	for _, body := range []string{"", "null", `{"Ack":true}`, `[[[[`, `"text"`} {
		frame := append(binary.BigEndian.AppendUint32(nil, uint32(len(body))), body...)
		f.Add(bytes.Repeat(frame, 2))
	}
	f.Add(binary.BigEndian.AppendUint32(nil, MaxMessage))
	f.Add([]byte{0xff, 0xff, 0xff, 0xff, '1'})
	f.Fuzz(func(t *testing.T, said []byte) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		conn := Conn{socket: script{said: bytes.NewReader(said)}}
		var value json.RawMessage
		for rest := said; conn.Read(&value) == nil; {
			end := 4 + binary.BigEndian.Uint32(rest)
			if !bytes.Equal(value, bytes.TrimSpace(rest[4:end])) {
				t.Fatalf("read %q from %q", value, rest)
			}
			rest = rest[end:]
		}
		runtime.ReadMemStats(&after)
		if after.TotalAlloc-before.TotalAlloc > uint64(1<<20+1024*len(said)) {
			t.Errorf("%d bytes cost %d", len(said), after.TotalAlloc-before.TotalAlloc)
		}
	})
}
