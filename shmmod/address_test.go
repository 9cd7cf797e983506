package shmmod

import (
	"encoding/binary"
	"os"
	"slices"
	"testing"

	"github.com/methane/methane/netmod"
)

// FuzzAddress connects with any data, and any list of a sound address's files and a plain one.
func FuzzAddress(f *testing.F) {
	for _, o := range []address{{Memory: memoryID{PID: 1}}, {RingSize: 1, Memory: memoryID{PID: 1}}, {RingSize: 9}, {Bit: doorbellBits}, {Memory: memoryID{PID: -1}}} {
		data, _ := binary.Append(nil, binary.NativeEndian, o)
		for _, files := range [][]byte{{0, 1, 2}, {1, 0, 2}, {3, 3, 3}, {0, 1}} {
			f.Add(data, files)
		}
	}
	f.Fuzz(func(t *testing.T, data, choice []byte) {
		held := func() int {
			fds, _ := os.ReadDir("/proc/self/fd")
			return len(fds)
		}
		before := held()
		connectWith(t, data, choice)
		if now := held(); now > before {
			t.Errorf("%d descriptors have become %d", before, now)
		}
	})
}

func connectWith(t *testing.T, data, choice []byte) {
	near, far := open(t), open(t)
	defer near.Close()
	defer far.Close()
	l, ours, err := near.NewLink(&counter{})
	if err != nil {
		t.Fatal(err)
	}
	_, theirs, err := far.NewLink(&counter{})
	if err != nil {
		t.Fatal(err)
	}
	for _, file := range slices.Concat(ours.Files, theirs.Files) {
		defer file.Close()
	}
	made := netmod.Address{Data: data}
	for _, i := range choice {
		made.Files = append(made.Files, append(theirs.Files, os.Stdin)[i%4])
	}
	// The link is never asked for a transfer, so it leaves the process that data names alone.
	if l.Connect(made) != nil {
		return
	}
	if made.Files[0] != theirs.Files[0] || made.Files[1] != theirs.Files[1] || l.(*link).peer.PID <= 0 {
		t.Fatalf("connected with %x and the files %v", data, choice)
	}
	for body, ok := l.Reserve(l.MaxBody()); ok; body, ok = l.Reserve(l.MaxBody()) {
		clear(body)
		l.Commit(netmod.Head{}, false)
	}
}
