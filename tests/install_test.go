package tests

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"
)

const modulePath, release = "github.com/methane/methane", "v0.0.1"

var commands = []string{"mpiexec", "mpiinfo", "mpibench"}

// A newcomer has Go, git and make, but no C compiler. The project's URL leads to a local
// repository, and other modules come from this machine's module cache.
type newcomer struct {
	*testing.T
	home string
	env  []string
}

func newNewcomer(t *testing.T) *newcomer {
	home := t.TempDir()
	goEnv := func(name string) string { return strings.TrimSpace(run(t, []string{"go", "env", name})) }
	n := &newcomer{t, home, []string{
		"HOME=" + home, "GOENV=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0", "GOEXPERIMENT=", "GOFLAGS=-modcacherw -trimpath",
		"GOCACHE=" + goEnv("GOCACHE"), "GOPATH=" + home, "GOBIN=", "GOMODCACHE=", "GOWORK=off",
		"GOPROXY=file://" + goEnv("GOMODCACHE") + "/cache/download", "GOSUMDB=off", "GONOPROXY=" + modulePath,
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + filepath.Join(home, "gitconfig"),
		"METHANE_NETMOD=", "FI_PROVIDER=", "UCX_TLS=", "MAKEFLAGS=",
	}}
	n.in("", "git", "config", "--global", "url.file://"+home+"/origin.insteadOf", "https://"+modulePath)
	n.in("", "git", "init", "--bare", "origin")
	publish := []string{"git", "-c", "user.name=test", "-c", "user.email=test@example.test", "--git-dir=origin", "--work-tree=" + must(filepath.Abs(".."))}
	n.in("", append(publish, "add", "-A")...)
	n.in("", append(publish, "commit", "-m", "Release")...)
	n.in("", append(publish, "tag", release)...)
	return n
}

// in runs a command in a folder of the newcomer's home.
func (n *newcomer) in(folder string, argv ...string) string {
	n.Helper()
	ctx, cancel := context.WithTimeout(n.Context(), 8*time.Minute) // the build cache may be empty
	defer cancel()
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = filepath.Join(n.home, folder), append(os.Environ(), n.env...), time.Second
	out, err := cmd.CombinedOutput()
	if err != nil {
		n.Fatalf("%q: %v\n%s", argv, err, out)
	}
	return string(out)
}

func (n *newcomer) tryCommands(folder string) {
	for _, command := range commands {
		path := filepath.Join(n.home, folder, command)
		if out := n.in("", path, "-version"); out != command+" (Methane) "+release+"\n" {
			n.Errorf("%s -version: %s", path, out)
		}
		if out := n.in("", path, "-help"); !strings.Contains(out, command) || !strings.Contains(out, "-version") {
			n.Errorf("%s -help: %s", path, out)
		}
	}
}

// startModule makes a module of the hello example.
func (n *newcomer) startModule(folder string) {
	check(os.Mkdir(filepath.Join(n.home, folder), 0o700))
	check(os.WriteFile(filepath.Join(n.home, folder, "main.go"), must(os.ReadFile("../examples/hello/main.go")), 0o600))
	n.in(folder, "go", "mod", "init", "hello")
}

func (n *newcomer) runModule(folder string, launcher ...string) {
	n.in(folder, "go", "build")
	if out := n.in(folder, append(launcher, "-n", "3", "./hello")...); strings.Count(out, " of 3") != 3 {
		n.Errorf("%q printed:\n%s", launcher, out)
	}
}

func TestANewcomerCanInstall(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the project twice")
	}
	n := newNewcomer(t)

	n.in("", "go", "install", modulePath+"/cmd/mpiexec@latest", modulePath+"/cmd/mpiinfo@latest", modulePath+"/cmd/mpibench@latest")
	n.tryCommands("bin")

	n.startModule("from-git")
	n.in("from-git", "go", "get", modulePath+"/mpi")
	n.in("from-git", "go", "get", "-tool", modulePath+"/cmd/mpiexec")
	n.runModule("from-git", "go", "tool", "mpiexec")

	name := strings.Join([]string{"methane", release, runtime.GOOS, runtime.GOARCH}, "-")
	n.in("", "git", "clone", "https://"+modulePath, "clone")
	n.in("clone", "make", "dist")
	n.in("", "tar", "xzf", "clone/dist/"+name+".tar.gz")
	check(os.RemoveAll(filepath.Join(n.home, "origin")))
	n.tryCommands(name + "/bin")
	n.startModule("from-archive")
	n.in("from-archive", "go", "mod", "edit", "-require="+modulePath+"@"+release, "-replace="+modulePath+"=../"+name)
	n.in("from-archive", "go", "build", "-mod=mod")
	n.runModule("from-archive", filepath.Join(n.home, name, "bin/mpiexec"))
}
