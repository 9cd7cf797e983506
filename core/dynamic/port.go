package dynamic

import (
	"encoding/base64"
	"encoding/binary"
	"hash/crc32"
	"net/netip"
	"strings"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// A port is where a listener can be reached, and the secret that it asks for. As text:
//
//	"methane:" base64url( secret, { length, address and TCP port }, CRC-32 )
//
// The checksum keeps a damaged port from sending anybody to a stranger's address.
type port struct {
	secret control.Secret
	addrs  []netip.AddrPort
}

const (
	portPrefix = "methane:"
	// MaxPort is the length of the longest port.
	MaxPort = 255
)

func (p port) String() string {
	raw := p.secret[:]
	for _, addr := range p.addrs {
		packed, _ := addr.MarshalBinary() // never fails
		raw = append(append(raw, byte(len(packed))), packed...)
	}
	return encodePort(raw)
}

func encodePort(raw []byte) string {
	raw = binary.BigEndian.AppendUint32(raw, crc32.ChecksumIEEE(raw))
	return portPrefix + base64.RawURLEncoding.EncodeToString(raw)
}

func parsePort(text string) (p port, err error) {
	// An editor may have put a byte-order mark in the file that it came through.
	text = strings.TrimSpace(strings.TrimPrefix(text, "\ufeff"))
	encoded, isOurs := strings.CutPrefix(text, portPrefix)
	if !isOurs || len(text) > MaxPort {
		return p, fault.Port.Errorf("a port starts with %q and has at most %d bytes",
			portPrefix, MaxPort)
	}
	errGarbled := fault.Port.Errorf("it is garbled or cut short")
	raw, err := base64.RawURLEncoding.DecodeString(encoded)
	end := len(raw) - crc32.Size
	if err != nil || end < len(p.secret) || encodePort(raw[:end]) != text {
		return p, errGarbled
	}
	p.secret = control.Secret(raw)
	for rest := raw[len(p.secret):end]; len(rest) > 0; {
		var addr netip.AddrPort
		next := 1 + int(rest[0])
		if next > len(rest) || addr.UnmarshalBinary(rest[1:next]) != nil || !addr.IsValid() {
			return p, errGarbled
		}
		p.addrs = append(p.addrs, addr)
		rest = rest[next:]
	}
	return p, nil
}
