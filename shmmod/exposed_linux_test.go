package shmmod

import (
	"os/exec"
	"testing"

	"github.com/methane/methane/internal/mem"
)

var exposedWord [1]byte // global, so that no stack's growth moves it

func TestARemoteReachesOnlyTheProcessThatExposedIt(t *testing.T) {
	gone := exec.CommandContext(t.Context(), "true")
	if err := gone.Run(); err != nil {
		t.Skip(err)
	}
	exposure := Expose(mem.Base(exposedWord[:]))
	owner, successor, dead := Remote{Exposure: exposure}, Remote{Exposure: exposure}, Remote{Exposure: exposure}
	successor.owner.Token++
	dead.owner.PID = int32(gone.Process.Pid)
	if owner.identify() != 0 {
		t.Skip("the kernel refuses copies between processes")
	}
	if !owner.Copy([]byte{1}, 0, true) || !owner.OwnerLives() {
		t.Error("the owner is out of reach")
	}
	for name, r := range map[string]*Remote{"a pid that has been reused": &successor, "a dead process": &dead} {
		if r.Copy([]byte{2}, 0, true) || r.OwnerLives() {
			t.Errorf("%s is taken for the owner", name)
		}
	}
	if exposedWord[0] != 1 {
		t.Errorf("the memory holds %d", exposedWord[0])
	}
}
