package netmodtest

import (
	"os"
	"os/exec"
	"strings"
	"testing"
)

// againVariable holds the name of the test that a process was started for.
const againVariable = "NETMODTEST_AGAIN"

// WithSettings runs f, as all of a top-level test, in a process of its own with more
// environment variables. Fabric libraries read theirs only once.
func WithSettings(t *testing.T, f func(*testing.T), settings ...string) {
	if os.Getenv(againVariable) == t.Name() {
		f(t)
		return
	}
	again := rerun(t, t.Name(), append(settings, againVariable+"="+t.Name())...)
	again.Args = append(again.Args, "-test.v")
	out, err := again.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "--- PASS: "+t.Name()) {
		t.Fatalf("%v\n%s", err, out)
	}
}

// rerun returns the command that runs a top-level test of this program.
func rerun(t *testing.T, test string, settings ...string) *exec.Cmd {
	command := exec.CommandContext(t.Context(), "/proc/self/exe", "-test.run=^"+test+"$", "-test.timeout=5m")
	if testing.Short() {
		command.Args = append(command.Args, "-test.short")
	}
	command.Env = append(os.Environ(), settings...)
	return command
}
