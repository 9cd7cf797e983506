package pmi

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"
)

const testSetting = "METHANE_TEST_SETTER=1"

func TestOnlyTheSetterOfAVariableCountsAsItsLauncher(t *testing.T) {
	if os.Getenv("METHANE_TEST_SETTER") != "" {
		fmt.Println(setterOf(testSetting))
		return
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, c := range []struct {
		script     string
		newSession bool
		want       int
	}{
		{`exec "$@"`, false, os.Getpid()},
		{`sh -c '"$@"; exit' - "$@"; exit`, false, os.Getpid()},
		{`exec "$@"`, true, 0},
		{`(while kill -0 $$; do sleep 0.01; done 2>&-; exec "$@") &`, true, 0}, // an orphan
	} {
		cmd := exec.CommandContext(ctx, "sh", "-c", c.script, "-", os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env, cmd.SysProcAttr = append(os.Environ(), testSetting), &syscall.SysProcAttr{Setsid: c.newSession}
		out, err := cmd.Output()
		if err != nil || !strings.HasPrefix(string(out), fmt.Sprintln(c.want)) {
			t.Errorf("%+v: %v: %s", c, err, out)
		}
	}
}
