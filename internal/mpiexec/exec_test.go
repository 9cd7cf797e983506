package mpiexec

import (
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func init() {
	roles["exec"] = func(args []string) { check(unix.Exec(must(exec.LookPath(args[0])), args, os.Environ())) }
	roles["exec-as-started"] = func(args []string) { check(unix.Exec(args[0], args, environAtStart())) }
	roles["close-and-exec"] = func(args []string) {
		check(unix.Close(3))
		roles["exec"](args)
	}
	roles["join-and-exec"] = func(args []string) {
		check(meet().Leave())
		roles["exec"](args)
	}
	roles["help-and-exec"] = func(args []string) {
		for _, env := range [][]string{os.Environ(), environAtStart()} {
			helper := exec.Command(self, "rank", "exec", self, "rank", "exchange")
			helper.Env, helper.Stdout, helper.Stderr = env, os.Stdout, os.Stderr
			check(helper.Run())
		}
		roles["exec"](args)
	}
	roles["leave-helper"] = func([]string) {
		helper := exec.Command("cat")
		defer must(helper.StdinPipe()).Close() // it ends with this process
		check(helper.Start())
		check(meet().Leave())
		sockets := socketsOf(os.Getpid())
		shared := slices.DeleteFunc(socketsOf(helper.Process.Pid), func(s string) bool { return !slices.Contains(sockets, s) })
		_, _, err := unix.Recvfrom(3, make([]byte, 1), unix.MSG_PEEK|unix.MSG_DONTWAIT)
		fmt.Println(len(sockets)-len(shared), "private;", err)
	}
}

// environAtStart is the environment of a program that copied it before it loaded the library.
func environAtStart() []string {
	return strings.Split(strings.TrimSuffix(string(must(os.ReadFile("/proc/self/environ"))), "\x00"), "\x00")
}

func socketsOf(pid int) (sockets []string) {
	dir := "/proc/" + strconv.Itoa(pid) + "/fd/"
	for _, entry := range must(os.ReadDir(dir)) {
		if target, _ := os.Readlink(dir + entry.Name()); strings.HasPrefix(target, "socket:") {
			sockets = append(sockets, target)
		}
	}
	return sockets
}

func TestRankKeepsItsPlaceThroughExec(t *testing.T) {
	t.Parallel()
	const job, alone = "0/2 local 2,1/2 local 2", "0/1 local 1,"
	for name, c := range map[string]struct {
		steps []string
		want  string
	}{
		"itself":             {[]string{"exec"}, job},
		"twice":              {[]string{"exec", self, "rank", "exec"}, job},
		"with old variables": {[]string{"exec-as-started"}, job},
		"through env":        {[]string{"exec", "env", "A=1"}, job},
		"under a shell":      {[]string{"exec", "sh", "-c", `"$0" rank exec true && "$@"; exit`, self}, job},
		"after helpers":      {[]string{"help-and-exec"}, strings.Repeat(alone, 4) + job},
		"after joining":      {[]string{"join-and-exec"}, alone + "0/1 local 1"},
	} {
		t.Run(name, func(t *testing.T) {
			launcher(t, ranks(2, c.steps[0], append(c.steps[1:], self, "rank", "exchange")...)).succeed(c.want)
		})
	}
}

func TestExecThatLosesTheLauncherIsAnError(t *testing.T) {
	t.Parallel()
	if o := launcher(t, ranks(2, "close-and-exec", self, "rank", "exchange")).finish(); o.code == 0 || !strings.Contains(o.stderr, "before it called exec") {
		t.Errorf("with the descriptor closed: %s", o)
	}
	r := prepare(t, self, "rank", "exec", self, "rank", "exchange")
	r.Env = append(r.Env, "SLURM_STEP_NUM_TASKS=4")
	if o := r.finish(); o.code == 0 || !strings.Contains(o.stderr, "srun --mpi=pmi2") {
		t.Errorf("under a plain srun: %s", o)
	}
}

// Hydra learns of a rank's death only when the last holder of its PMI socket has gone.
func TestEarlyHelperDoesNotHoldThePMISocket(t *testing.T) {
	t.Parallel()
	launcher(t, ranks(1, "leave-helper")).succeed("1 private; " + unix.EAGAIN.Error())
}
