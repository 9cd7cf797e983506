package shmmod

import (
	"bytes"
	"testing"
)

func TestAPeerMapsTheHeapAndFollowsItsGrowth(t *testing.T) {
	local, err := Open(nil)
	if err != nil {
		t.Fatal(err)
	}
	defer local.Close()
	peer, stranger := peerMemory{memoryID: local.memory}, peerMemory{memoryID: local.memory}
	stranger.Heap++
	defer peer.close()
	defer stranger.close()
	for _, size := range []int{5000, 1 << 20, 3 << 20} {
		buf, err := Alloc(size)
		if err != nil {
			t.Fatal(err)
		}
		key, want := local.expose(buf[size-5:]), []byte("hello")
		if err := peer.copy([]chunk{{local: want, remote: key}}, true, 0); err != 0 || !bytes.HasSuffix(buf, want) || len(peer.heap) < size {
			t.Errorf("writing to a block of %d through a mapping of %d: %v", size, len(peer.heap), err)
		}
		if stranger.copy([]chunk{{local: want, remote: key}}, false, 0) == 0 || peer.copy([]chunk{{local: want, remote: key + maxHeap/2}}, false, 0) == 0 {
			t.Error("another process's heap, or a place beyond the end, was read")
		}
		if err := Free(buf, func([]byte) bool { return false }); err != nil {
			t.Error(err)
		}
	}
}
