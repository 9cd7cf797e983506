package mpiexec

import (
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/shlex"

	"github.com/methane/methane/tests/manual"
)

func TestManualShowsWhatIsPrinted(t *testing.T) {
	t.Parallel()
	dir, process := t.TempDir(), regexp.MustCompile(`on \S+, pid \d+`)
	prepare(t, "go", "build", "-o", dir, "./testdata/halo").succeed("")
	general := func(text string) string { return steady(process.ReplaceAllString(text, "somewhere")) }
	for _, b := range manual.Blocks(t, manual.Session) {
		command, want, _ := strings.Cut(strings.TrimPrefix(b.Text, "$ mpiexec "), "\n")
		r := launcher(t, must(shlex.Split(command)))
		r.Dir, r.Env = dir, append(r.Env, "METHANE_SHM=1")
		if o := r.finish(); general(o.stderr) != general(want) || strings.HasPrefix(want, "mpiexec:") != (o.code != 0) {
			t.Errorf("%s: mpiexec %s: %v\nwant:\n%s", b.Page, command, o, want)
		}
	}
}

func TestManualsConfigFileRuns(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	for _, name := range []string{"master", "worker"} {
		check(os.Symlink(must(exec.LookPath("echo")), filepath.Join(dir, name)))
	}
	for _, b := range manual.Blocks(t, manual.Config) {
		r := launcher(t, []string{"-configfile", writeFile(t, b.Text)})
		r.Dir = dir
		r.succeed(strings.Repeat("--fast,", 8) + "a b")
	}
}

func TestManualsOptionsAreThoseOfMpiexec(t *testing.T) {
	documented := map[string]bool{}
	page := must(os.ReadFile("../../docs/launching.md"))
	options, _, _ := strings.Cut(string(page), "## What a rank gets")
	flags := newFlagSet(new(config), new(program))
	for _, match := range regexp.MustCompile("`-([\\w-]+)").FindAllStringSubmatch(options, -1) {
		documented[match[1]] = true
		if flags.Lookup(match[1]) == nil && match[1] != "help" {
			t.Errorf("there is no option -%s", match[1])
		}
	}
	flags.VisitAll(func(f *flag.Flag) {
		if !documented[f.Name] {
			t.Errorf("the manual lacks -%s", f.Name)
		}
	})
}
