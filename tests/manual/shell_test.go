package manual

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const release = "v1.0.0"

// newNewcomer returns a home with nothing installed. The project's URL leads to a release in a
// local repository, and other modules come from this machine's module cache.
func newNewcomer(t *testing.T) Shell {
	home := t.TempDir()
	goEnv := func(name string) string { return strings.TrimSpace(Shell{}.Do(t, "go env "+name)) }
	s := Shell{Dir: home, Env: []string{
		"HOME=" + home, "PATH=" + home + "/bin:" + os.Getenv("PATH"), "REPOSITORY=" + Root(t), "URL=https://" + modulePath,
		"GOENV=off", "GOTOOLCHAIN=local", "CGO_ENABLED=0", "GOEXPERIMENT=", "GOFLAGS=-modcacherw -trimpath",
		"GOCACHE=" + goEnv("GOCACHE"), "GOPATH=" + home, "GOBIN=", "GOMODCACHE=", "GOWORK=off",
		"GOPROXY=file://" + goEnv("GOMODCACHE") + "/cache/download", "GOSUMDB=off", "GONOPROXY=" + modulePath,
		"GIT_ALLOW_PROTOCOL=file", "GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL=" + home + "/gitconfig",
		"METHANE_NETMOD=", "FI_PROVIDER=", "UCX_TLS=", "MAKEFLAGS=",
	}}
	s.Do(t, `
		git config --global "url.file://$HOME/origin.insteadOf" $URL
		git config --global user.name test && git config --global user.email test@example.test
		git init --bare origin
		export GIT_DIR=origin GIT_WORK_TREE="$REPOSITORY"
		git add -A && git commit -m Release && git tag `+release)
	return s
}

func (s Shell) in(folder string) Shell {
	s.Dir = filepath.Join(s.Dir, folder)
	return s
}

// hello starts the module afresh.
func (s Shell) hello(t *testing.T) Shell {
	s.Do(t, `rm -rf hello && mkdir hello && cd hello && cp "$REPOSITORY/examples/hello/main.go" . && go mod init hello`)
	return s.in("hello")
}

func (s Shell) tryCommands(t *testing.T) {
	for _, command := range []string{"mpiexec", "mpiinfo", "mpibench"} {
		if out := s.Do(t, "./"+command+" -version"); out != command+" (Methane) "+release+"\n" {
			t.Errorf("%s/%s -version: %s", s.Dir, command, out)
		}
		if out := s.Do(t, "./"+command+" -help"); !strings.Contains(out, command) || !strings.Contains(out, "-version") {
			t.Errorf("%s/%s -help: %s", s.Dir, command, out)
		}
	}
}

func TestANewcomerCanFollowTheManual(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the project twice")
	}
	home := newNewcomer(t)
	for _, b := range Blocks(t, Module) {
		home.hello(t).Follow(t, b)
	}
	home.in("bin").tryCommands(t)

	home.Do(t, "git clone $URL clone")
	for _, b := range Blocks(t, Clone) {
		home.in("clone").Follow(t, b)
	}

	platform := runtime.GOOS + "-" + runtime.GOARCH
	home.Do(t, "mv clone/dist/* . && rm -rf origin clone bin")
	for _, b := range Blocks(t, Archive) {
		b.Text = strings.ReplaceAll(b.Text, "linux-amd64", platform)
		home.hello(t)
		home.Follow(t, b)
	}
	home.in("methane-" + release + "-" + platform + "/bin").tryCommands(t)
}

func TestTheCommandsForADeskRun(t *testing.T) {
	if testing.Short() {
		t.Skip("it builds the C library, and needs libfabric")
	}
	desk := NewDesk(t)
	for _, page := range Pages(t, Desk) {
		desk.Do(t, "cp bin/solver solver") // a page may build another
		desk.Follow(t, page)
	}
}
