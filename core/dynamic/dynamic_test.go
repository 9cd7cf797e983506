package dynamic

import (
	"encoding/json"
	"errors"
	"net/netip"
	"reflect"
	"testing"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// SocketOf returns the secret of a port, for a test to dial it by hand on this host.
func SocketOf(text string) control.Secret {
	p, _ := parsePort(text)
	return p.secret
}

func FuzzPort(f *testing.F) {
	addrs := []netip.AddrPort{netip.MustParseAddrPort("127.0.0.1:1"), netip.MustParseAddrPort("[::1]:65535")}
	for n := range len(addrs) + 1 {
		text := port{control.Secret{1}, addrs[:n]}.String()
		f.Add("\ufeff"+text+"\r\n", []byte(text)[:n])
		f.Add(text[:len(text)-1], []byte{6, 127, 0, 0, 1, 1, 0, byte(n)}[:7+n%2])
	}
	f.Fuzz(func(t *testing.T, text string, addrs []byte) {
		// Chance would never find the checksum that lets the addresses be read.
		for _, text := range []string{text, encodePort(append(make([]byte, len(control.Secret{})), addrs...))} {
			p, err := parsePort(text)
			if err != nil {
				if !errors.Is(err, fault.Port) {
					t.Errorf("%q: %v", text, err)
				}
			} else if again, err := parsePort(p.String()); err != nil || !reflect.DeepEqual(p, again) {
				t.Errorf("%q is %+v, and then %+v, %v", text, p, again, err)
			}
		}
	})
}

// FuzzParts checks that what a root lets through reaches its group unchanged, and is affordable.
func FuzzParts(f *testing.F) {
	for _, seed := range []string{
		`[{"Name":{"Job":[2]},"JobSize":1,"Addrs":["127.0.0.1:1"],"Host":7}]`, `[{"Name":{"Rank":1},"JobSize":16777216}]`,
		`[{"JobSize":1,"Addrs":["","[::1%\u0000]:1"]}]`, `[{"Context":4294967296}]`, `[{"Refusal":"no"}]`, `[null,7]`, `[]`,
	} {
		f.Add([]byte(seed))
	}
	ours, _ := json.Marshal(hostCard{Card: ch4.Card{Name: av.Name{Job: av.JobID{1}}, JobSize: 1}})
	f.Fuzz(func(t *testing.T, data []byte) {
		var theirs parts
		if json.Unmarshal(data, &theirs) != nil {
			return
		}
		sizes, total := map[av.JobID]int{}, 0
		for _, card := range survivors(t, ours, theirs, checkCards) {
			if sizes[card.Name.Job] == 0 {
				sizes[card.Name.Job], total = card.JobSize, total+card.JobSize
			}
			if card.JobSize < 1 || total < 1 || total > av.MaxJobSize {
				t.Errorf("tables of %d entries, with %+v", total, card)
			}
		}
		if all := survivors(t, ours, theirs, func(all []reservation) error { return checkReservations(all, 2) }); all != nil && len(all) != 2 {
			t.Errorf("%d context ids for 2 members", len(all))
		}
	})
}

func survivors[T any](t *testing.T, ours []byte, theirs parts, check func([]T) error) []T {
	sent, err := newReport(parts("["+string(ours)+"]"), theirs, true, check)
	if err != nil {
		if !errors.Is(err, errMalformed) {
			t.Error(err)
		}
		return nil
	}
	var received report[T]
	data, err := json.Marshal(sent)
	if err := errors.Join(err, json.Unmarshal(data, &received)); err != nil {
		t.Fatal(err)
	}
	if again, _ := json.Marshal(received); string(again) != string(data) {
		t.Errorf("the root has %s, and its group %s", data, again)
	}
	return received.all()
}

// OpenConnections returns how many spawns still connect this process to another job.
func OpenConnections() int {
	connections.Lock()
	defer connections.Unlock()
	return len(connections.open)
}
