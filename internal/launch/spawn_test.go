package launch

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"testing"
)

func TestHydraIsGivenTheFullPathOfAProgram(t *testing.T) {
	dir := t.TempDir()
	want := filepath.Join(dir, "worker")
	if err := os.WriteFile(want, nil, 0o700); err != nil {
		t.Fatal(err)
	}
	cmds := []Cmd{{Path: "worker", Dir: dir}}
	if err := locatePrograms(cmds); err != nil || cmds[0].Path != want {
		t.Errorf("got %q, %v; want %q", cmds[0].Path, err, want)
	}
	if err := locatePrograms([]Cmd{{Path: "missing", Dir: dir}}); !errors.Is(err, fs.ErrNotExist) {
		t.Errorf("a missing program gave %v", err)
	}
}
