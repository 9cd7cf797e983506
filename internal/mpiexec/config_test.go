package mpiexec

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/launch/hosts"
	"github.com/methane/methane/internal/launch/remote"
)

// placement returns each rank as host:program|arguments, with the variables that
// the options set. The word FILE in the command line stands for a file of text.
func placement(t *testing.T, commandLine, text string) (string, error) {
	cfg, err := parseArgs(strings.Fields(strings.ReplaceAll(commandLine, "FILE", writeFile(t, text))))
	if err != nil {
		return "", err
	}
	pool, cmds, err := cfg.plan(func(e hosts.Entry) launch.Host { return remote.NewHost(e.Name, nil) })
	if err != nil {
		return "", err
	}
	placements, err := pool.Place(cmds, nil)
	var words []string
	var ofRank []launch.Cmd
	for _, cmd := range cmds {
		ofRank = append(ofRank, slices.Repeat([]launch.Cmd{cmd}, cmd.N)...)
	}
	for rank, host := range placements {
		cmd, name := ofRank[rank], host.Name()
		if host == (launch.Local{}) {
			name = "here"
		}
		word := name + ":" + strings.Join(append([]string{cmd.Path}, cmd.Args...), "|")
		for _, setting := range cmd.Env[len(os.Environ()):] {
			if setting != launch.ManyHostsVar+"=1" {
				word += "," + setting
			}
		}
		words = append(words, word)
	}
	return strings.Join(words, " "), err
}

// savings returns text as different editors would save it.
func savings(text string) []string {
	windows := strings.ReplaceAll(text, "\n", "\r\n")
	return []string{
		text,
		strings.TrimSuffix(text, "\n"),
		windows,
		"\ufeff" + windows,
		strings.ReplaceAll(text, "\n", "\r"),
		"# a comment's here\n\n \t\n" + strings.ReplaceAll(text, "\n", " \t\n") + "\n\n# the end",
		must(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(windows)),
	}
}

var dialects = []struct{ commandLine, file, want string }{
	{"p -n 2", "", "here:p|-n|2"},
	{"--np=2 -- p : q a", "", "here:p here:p here:q|a"},
	{"-genv A -1 -x B=2 -x C -env D=4 p : -env E 5 q", "", "here:p,A=-1,B=2,D=4 here:q,A=-1,B=2,E=5"},
	{"-host a:2,b p", "", "a:p a:p b:p"},
	{"-H a,b -n 1 p : -n 2 q : -host c r", "", "a:p b:q a:q c:r"},
	{"-hosts a,b,a -ppn 2 p", "", "a:p a:p b:p b:p"},
	{"--oversubscribe --map-by ppr:2:node -hosts a,b -n 3 p", "", "a:p a:p b:p"},
	{"--map-by node -hosts a:2,b:2 p", "", "a:p b:p a:p b:p"},

	// Hydra, Open MPI, Intel MPI and MVAPICH, first their host files and then their config files.
	{"-f FILE -n 4 p", "a:2 binding=user:0,1 user=me\nb\n", "a:p a:p b:p a:p"},
	{"--hostfile FILE p", "a slots=2 max_slots=4 # fast\nme@b\tslots = 1\n", "a:p a:p b:p"},
	{"-machinefile FILE -perhost 1 p", "a\na\nb:2\n", "a:p b:p"},
	{"-hostfile FILE p", "a:2:mlx5_0:1\nb:hca1\n[fd00::1]:1\nfd00::2\n", "a:p a:p b:p fd00::1:p fd00::2:p"},
	{"-configfile FILE", "-n 2 ./a 'x y' \\\n  z\n-n 1 ./b : c\n", "here:./a|x y|z here:./a|x y|z here:./b here:c"},
	{"-x A=1 --app FILE", "-np 1 --host a p # first\n-np 1 --host b q\n", "a:p,A=1 b:q,A=1"},
	{"-env B 2 -configfile FILE", "-genv A 1\n-host a -n 1 p\n-host b -n 1 q\n", "a:p,A=1,B=2 b:q,A=1,B=2"},
	{"-host a,b -configfile FILE", "-n 1 p\n-n 1 q\n-n 1 -host c r\n", "a:p b:q c:r"},
	{"-np 3 -config FILE", "-n 2 : /path/testA\n-n 1 : /path/testB x : y\n", "here:/path/testA here:/path/testA here:/path/testB|x|:|y"},
}

func TestDialects(t *testing.T) {
	for _, c := range dialects {
		for _, text := range savings(c.file) {
			if got, err := placement(t, c.commandLine, text); got != c.want || err != nil {
				t.Errorf("%s with %q:\n got %s, %v\nwant %s", c.commandLine, text, got, err, c.want)
			}
		}
	}
}

func TestMistakesAreExplained(t *testing.T) {
	for _, c := range []struct{ commandLine, file, want string }{
		{"", "", "no program"},
		{"p : -n 2", "", "no program"},
		{"-n 2 : p", "", "no program"},
		{"-n 0 p", "", "whole number"},
		{"-n 99999999999 p", "", "whole number"},
		{"-n", "", "needs an argument"},
		{"-mca btl p", "", "-mca"},
		{"-bind-to socket p", "", "core or none"},
		{"-timeout soon p", "", "seconds"},
		{"-host -oProxyCommand=x p", "", "not a host name"},
		{"-f /no/such p", "", "/no/such: no such file"},
		{"-f /dev/zero p", "", "larger than"},
		{"-f FILE p", "# none\n", "no host"},
		{"-f FILE p", "a\n\nb:two\n", "line 3"},
		{"-f FILE p", "a\nb 4\n", `line 2: unexpected "4"`},
		{"-f FILE p", "a;id\n", "line 1"},
		{"-f FILE -n 3 p", "a slots=1 max_slots=2\n", "max_slots=2"},
		{"-configfile FILE p", "q\n", "not in both"},
		{"-configfile FILE", "", "no program"},
		{"-configfile FILE", "p\n-n 2\n", "line 2: no program"},
		{"-configfile FILE", "p\n\nq 'open\n", "line 3"},
		{"-configfile FILE", "-configfile x\n", "line 1"},
	} {
		if got, err := placement(t, c.commandLine, c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %q: got %q, %v; want an error with %q", c.commandLine, c.file, got, err, c.want)
		}
	}
}

func TestLongHostFile(t *testing.T) {
	t.Parallel()
	var text strings.Builder
	for i := range 10000 {
		fmt.Fprintf(&text, "node%05d\n", i)
	}
	if got, err := placement(t, "-f FILE p", text.String()); err != nil || got+" " != strings.ReplaceAll(text.String(), "\n", ":p ") {
		t.Errorf("got %.100s, %v", got, err)
	}
	launcher(t, shell("-n 2 -f "+writeFile(t, text.String()), "echo $HOSTNAME")).succeed("node00000,node00001")
}

func TestHelpAndVersion(t *testing.T) {
	t.Parallel()
	for option, want := range map[string]string{"-help": "-keep-going", "--version": "mpiexec (Methane)"} {
		if o := launcher(t, []string{option}).finish(); o.code != 0 || !strings.Contains(o.stdout, want) {
			t.Errorf("%s: %s", option, o)
		}
	}
	launcher(t, nil).failWith(2, "-help")
}

func FuzzConfigFile(f *testing.F) {
	for _, c := range dialects {
		f.Add(c.commandLine + "\n" + c.file)
		f.Add(c.file)
	}
	f.Fuzz(func(t *testing.T, text string) {
		var c config
		if c.addConfig(text) != nil {
			return
		}
		for _, p := range c.programs {
			if len(p.argv) == 0 || p.n < 0 {
				t.Errorf("accepted %+v", p)
			}
		}
	})
}
