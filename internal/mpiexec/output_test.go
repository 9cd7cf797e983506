package mpiexec

import (
	"io"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/methane/methane/internal/testkit"
)

func TestPromptReachesAPipeBeforeItsAnswer(t *testing.T) {
	onOneAndTwoHosts(t, func(t *testing.T, hosts string) {
		// The reader is a child of the rank, as behind a wrapper.
		r := launcher(t, shell(hosts+"-n 2", `[ $PMI_RANK = 1 ] || { printf 'name? '; head -1; true; }`))
		input := must(r.StdinPipe())
		prompt := must(r.start().stdout.ReadString(' '))
		must(io.WriteString(input, "Ada\n"))
		if o := r.finish(); o.code != 0 || prompt+o.stdout != "name? Ada\n" {
			t.Errorf("after %q: %s", prompt, o)
		}
	})
}

func TestPauseBreaksNoLineInAPipe(t *testing.T) {
	t.Parallel()
	r := launcher(t, shell("-n 2", `[ $PMI_RANK = 0 ] && { printf half; sleep 0.6; echo ' and half'; } || { sleep 0.3; echo other; }`))
	must(r.StdinPipe())
	r.succeed("half and half,other")
}

func TestMessageStartsItsOwnLineWhereBothStreamsMeet(t *testing.T) {
	t.Parallel()
	r := launcher(t, shell("", `printf half; exit 3`))
	r.Stderr = nil
	if out, _ := r.CombinedOutput(); !strings.HasPrefix(string(out), "half\nmpiexec: ") {
		t.Errorf("it printed %q", out)
	}
}

func TestPythonIsAskedNotToBuffer(t *testing.T) {
	t.Setenv("PYTHONUNBUFFERED", "")
	launcher(t, shell("", `echo "[$PYTHONUNBUFFERED]"`)).succeed("[]")
	check(os.Unsetenv("PYTHONUNBUFFERED"))
	launcher(t, shell("-host far", `echo "[$PYTHONUNBUFFERED]"`)).succeed("[1]")
}

func TestSlowReaderLosesNothingOfAFailedJob(t *testing.T) {
	if testing.Short() {
		t.Skip("it must outwait the patience with a silent host")
	}
	t.Parallel()
	// This is more than mpiexec's own pipe takes, and less than all the pipes behind it do.
	const lines = 25000
	done := filepath.Join(t.TempDir(), "done")
	r := launcher(t, with("-hosts far,localhost -n 2", []string{"sh", "-c",
		`if [ $PMI_RANK = 0 ]; then yes line | head -$1; touch "$0"; sleep 100; fi; until [ -e "$0" ]; do sleep 0.05; done; kill -9 $$`,
		done, strconv.Itoa(lines)})).start()
	if !testkit.Within(deadline, func() bool { _, err := os.Stat(done); return err == nil }) {
		t.Fatal("the rank could not write its lines")
	}
	time.Sleep(4500 * time.Millisecond)
	if o := r.finish(); o.code != 137 || o.stdout != strings.Repeat("line\n", lines) {
		t.Errorf("exit code %d after %d of %d lines", o.code, strings.Count(o.stdout, "\n"), lines)
	}
}
