package examples

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/methane/methane/internal/testkit"
)

// A folder holds mpiexec and the examples.
type folder string

// command takes a line whose words are free of spaces.
func (f folder) command(t *testing.T, line string) *exec.Cmd {
	words := strings.Fields(strings.ReplaceAll(line, "./", string(f)+"/"))
	return exec.CommandContext(testkit.Context(t), words[0], words[1:]...)
}

func (f folder) output(t *testing.T, line string) string {
	t.Helper()
	text, err := f.command(t, line).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", line, err, text)
	}
	return string(text)
}

func wantText(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%q is missing from:\n%s", part, text)
		}
	}
}

func TestThePrograms(t *testing.T) {
	if testing.Short() {
		t.Skip("links every example")
	}
	f := folder(t.TempDir())
	if text, err := exec.Command("go", "build", "-ldflags=-s", "-o", string(f), "./...", "../cmd/mpiexec").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, text)
	}

	t.Run("every rank says hello", func(t *testing.T) {
		wantText(t, f.output(t, "./mpiexec -n 3 ./hello"), "rank 0 of 3", "rank 1 of 3", "rank 2 of 3", "add up to 3")
	})

	for _, line := range []string{"jacobi -size 12 -tol 1e-3", "cg -size 9", "sort -keys 10007", "farm -lines 9"} {
		t.Run("three ranks print what one does: "+line, func(t *testing.T) {
			if alone, together := f.output(t, "./"+line), f.output(t, "./mpiexec -n 3 ./"+line); alone != together || alone == "" {
				t.Errorf("one rank:\n%s\nthree:\n%s", alone, together)
			}
		})
	}

	t.Run("communication is timed apart", func(t *testing.T) {
		for _, line := range []string{"cg -size 9", "sort -keys 1000"} {
			var total, part float64
			_, times, _ := strings.Cut(f.output(t, "./mpiexec -n 2 ./"+line+" -time"), "\n")
			if _, err := fmt.Sscanf(times, "total %f s\ncommunication %f s", &total, &part); err != nil || part <= 0 || part > total {
				t.Errorf("%s printed %q: %v", line, times, err)
			}
		}
	})

	t.Run("a farm grows without a launcher", func(t *testing.T) {
		if alone, grown := f.output(t, "./farm"), f.output(t, "./farm -grow 2"); alone != grown || !strings.Contains(alone, "####") {
			t.Errorf("alone:\n%s\ngrown:\n%s", alone, grown)
		}
	})

	t.Run("a server keeps count across its clients", func(t *testing.T) {
		name := fmt.Sprintf(" -name %s-%d ", filepath.Base(string(f)), os.Getpid())
		server := f.command(t, "./server serve -clients 2"+name)
		server.Stderr = t.Output()
		if err := server.Start(); err != nil {
			t.Fatal(err)
		}
		wantText(t, f.output(t, "./server count"+name+"to be or not to be"), "map[be:2 not:1 or:1 to:2]")
		wantText(t, f.output(t, "./mpiexec -n 1 ./server count"+name+"be quick"), "map[be:3 quick:1]")
		if err := server.Wait(); err != nil {
			t.Error(err)
		}
	})

	t.Run("a job replaces a dead rank", func(t *testing.T) {
		for _, victim := range []string{"0", "2"} {
			text, err := f.command(t, "./mpiexec -keep-going -n 3 ./recover -below 10000 -victim "+victim).CombinedOutput()
			wantText(t, string(text), "lost 1 of 3 ranks", "3 ranks found 1229 primes")
			if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != 128+9 {
				t.Errorf("mpiexec did not report just the killed rank: %v\n%s", err, text)
			}
		}
	})
}
