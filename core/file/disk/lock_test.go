package disk

import (
	"context"
	"os"
	"path/filepath"
	"testing"
	"time"
)

func TestNobodySievesWhileAWriterTakesNoLocks(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	must := func(result bool, err error) bool {
		if err != nil {
			t.Fatal(err)
		}
		return result
	}
	name := filepath.Join(t.TempDir(), "file")
	var first, second Disk
	for _, d := range []*Disk{&first, &second} {
		if err := d.Open(ctx, name, os.O_RDWR|os.O_CREATE, 0o600); err != nil {
			t.Fatal(err)
		}
		defer d.Close()
	}
	probe := first.LockProbe()
	all := []Identity{first.Identify(1, probe), second.Identify(2, probe)}
	first.UnlockProbe()
	if !must(first.Adapt(all)) || !must(second.Adapt(all)) || second.seesProbe(probe) {
		t.Fatalf("the probe must show while it is held, and only then: %+v", all)
	}
	first.AllowSieving(ctx, true)
	if first.beginSieving() {
		t.Fatal("a write may sieve, although another descriptor takes no locks")
	}
	second.AllowSieving(ctx, true)
	if !first.beginSieving() || must(second.nobodySieves()) {
		t.Fatal("once all take locks, a write may sieve, and the others must see that it does")
	}
	first.endSieving()
	if !must(second.nobodySieves()) {
		t.Error("a sieving write shows after its end")
	}
}
