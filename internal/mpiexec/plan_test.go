package mpiexec

import (
	"os"
	"strings"
	"testing"
)

// inFolderOfHostFiles moves the test to where its command lines find their files.
func inFolderOfHostFiles(t *testing.T) {
	t.Chdir(t.TempDir())
	for name, text := range map[string]string{
		"a": "a\n", "b": "b\n", "aabb": "a\na\nb\nb\n", "aaab": "a\na\na\nb\n", "abc": "a:2\nb:2\nc:2\n", "bc": "b:2\nc:2\n",
		"small": "b max_slots=1\n",
		"grid":  "a 2 all.q@a UNDEFINED\nb 1 all.q@b 0,0:0,1\nb 1 long.q@b <NULL>\n",
	} {
		check(os.WriteFile(name, []byte(text), 0o600))
	}
}

func TestRepeatedOptionsAreTheirPrograms(t *testing.T) {
	inFolderOfHostFiles(t)
	for _, c := range []struct{ commandLine, file, want string }{
		{"-x V=0 p : -x V=1 q : r", "", "here:p,V=0 here:q,V=1 here:r,V=0"},
		{"p : -x V=1 q", "", "here:p,V=1 here:q,V=1"},
		{"-x A=0 p : -x B=1 q", "", "here:p,A=0,B=1 here:q,A=0,B=1"},
		{"-x V p : -x V=1 q", "", "here:p here:q,V=1"},
		{"-x V=0 p : -x V q", "", "here:p,V=0 here:q"},
		{"-genv V 0 p : -genv V 1 q", "", "here:p,V=0,V=1 here:q,V=0,V=1"},
		{"-iface x p : -iface y q", "", "here:p,METHANE_IFACE=x here:q,METHANE_IFACE=y"},
		{"-app FILE", "-x V=0 p\n-x V=1 q\n", "here:p,V=0 here:q,V=1"},
		{"-x V=0 -app FILE", "-x V=1 p\nq\n", "here:p,V=1 here:q,V=0"},
		{"-app FILE", "-x V=1 p\nq\n-x V=0\n", "here:p,V=1 here:q,V=0"},

		{"-f a p : -f b q : r", "", "a:p b:q a:r"},
		{"p : -f b q", "", "b:p b:q"},
		{"-hosts a p : -hosts b q", "", "a:p b:q"},
		{"-f a p : -hosts b:2 q", "", "a:p b:q b:q"},
		{"-f a -f b -f a -hosts c p", "", "a:p b:p c:p"},
		{"-n 3 -f abc p : -n 3 -f abc q", "", "a:p a:p b:p b:q c:q c:q"},
		{"-n 3 -f abc p : -n 2 -f bc q : -n 1 r", "", "a:p a:p b:p b:q c:q c:r"},
		{"-app FILE", "-hostfile a p\n-hostfile b q\n", "a:p b:q"},
		{"-f a -app FILE", "-hostfile b p\nq\n", "b:p a:q"},

		{"-hosts a,b -ppn 1 p : -ppn 2 q", "", "a:p b:p a:q a:q b:q b:q"},
		{"-hosts a,b -map-by ppr:2:node p : -map-by ppr:1:node q", "", "a:p a:p b:p b:p a:q b:q"},
		{"-hosts a:3,b -map-by slot p : -map-by ppr:1:node q", "", "a:p a:p a:p b:p a:q b:q"},
		{"-hosts a:2,b -map-by ppr:1:node p : -map-by slot q", "", "a:p b:p a:q a:q b:q"},
		{"-hosts a,b -ppn 2 -n 2 p : -ppn 2 -n 2 q", "", "a:p a:p b:q b:q"},
		{"-hosts a:3,b:3 -map-by node -n 2 p : -map-by slot -n 3 q", "", "a:p b:p a:q a:q b:q"},
		{"-hosts a:3,b:3 -map-by slot -n 2 p : -map-by node -n 3 q", "", "a:p a:p b:q b:q a:q"},

		// A program's -host starts afresh, and the other programs leave it its slots.
		{"-host a,b -n 1 p : -host a,b -n 1 q", "", "a:p a:q"},
		{"-f abc -host a -n 2 p : -n 3 q", "", "a:p a:p b:q b:q c:q"},
		{"-f abc -host b,c -app FILE", "-n 1 p\n-n 1 q\n-ppn 1 r\n", "b:p c:q b:r c:r"},
	} {
		if got, err := placement(t, c.commandLine, c.file); got != c.want || err != nil {
			t.Errorf("%s with %q:\n got %s, %v\nwant %s", c.commandLine, c.file, got, err, c.want)
		}
	}
}

func TestMappingByNode(t *testing.T) {
	inFolderOfHostFiles(t)
	for options, want := range map[string]string{
		"-f aabb -n 2":                "a b",
		"-f aabb":                     "a b a b",
		"-host a,A,b -n 2":            "a b",
		"-host localhost,::1,b -n 2":  "here b",
		"-f aaab":                     "a b a a",
		"-hosts a:1,b:3,c:2":          "a b c b c b",
		"-hosts a:1,b:3 -n 5":         "a b a b a",
		"-f aaab -ppn 2":              "a b a b",
		"-f abc -n 2 p : -n 2":        "a b c a",
		"-f abc -host b:2 p : -n 4":   "b b a c a c",
		"-n 1 -f aabb p : -n 2 -f bc": "a b c",
	} {
		got, err := placement(t, "-map-by node "+options+" p", "")
		if got = strings.ReplaceAll(got, ":p", ""); got != want || err != nil {
			t.Errorf("%s: got %s, %v; want %s", options, got, err, want)
		}
	}
}

func TestContradictionsAreRefused(t *testing.T) {
	inFolderOfHostFiles(t)
	for _, c := range []struct{ commandLine, file, want string }{
		{"-n 1 -np 2 p", "", "given before as 1"},
		{"-wdir x -wdir y p", "", "given before as x"},
		{"-ppn 1 -map-by ppr:2:node p", "", "-ppn 1 contradicts"},
		{"-map-by node -map-by slot p", "", "given before as node"},
		{"-bind-to core p : -bind-to none q", "", "given before as core"},
		{"-launcher ssh p : -launcher slurm q", "", "given before as ssh"},
		{"-trace x p : -trace y q", "", "given before as x"},
		{"-configfile x -configfile y", "", "given before as x"},
		{"-configfile FILE", "-f a\np\n-f b\nq\n", "line 3: the job has other hosts"},
		{"-f a p : -f missing q", "", "host file missing"},
		{"-f a p : -f small -n 2 q", "", "max_slots=1"},
	} {
		if got, err := placement(t, c.commandLine, c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s with %q: got %q, %v; want an error with %q", c.commandLine, c.file, got, err, c.want)
		}
	}
}

func TestBatchAllocations(t *testing.T) {
	inFolderOfHostFiles(t)
	for variable, value := range map[string]string{
		"PBS_NODEFILE": "aabb", "LSB_MCPU_HOSTS": "a 2 b 2 ", "LSB_HOSTS": "a a b b", "LSB_DJOB_HOSTFILE": "aabb",
		"PE_HOSTFILE": "grid", "LOADL_HOSTFILE": "aabb", "COBALT_NODEFILE": "aabb", "OAR_NODEFILE": "aabb",
	} {
		t.Run(variable, func(t *testing.T) {
			t.Setenv(variable, value)
			for commandLine, want := range map[string]string{
				"p": "a:p a:p b:p b:p", "-ppn 1 p": "a:p b:p", "-map-by node -n 3 p": "a:p b:p a:p", "-n 1 p : -host c q": "a:p c:q",
			} {
				if got, err := placement(t, commandLine, ""); got != want || err != nil {
					t.Errorf("%s: got %s, %v; want %s", commandLine, got, err, want)
				}
			}
			launcher(t, shell("", "echo $PMI_RANK$HOSTNAME")).succeed("0a,1a,2b,3b")

			t.Setenv(variable, "no/such")
			if got, err := placement(t, "p", ""); err == nil || !strings.Contains(err.Error(), variable) {
				t.Errorf("with a bad allocation: got %s, %v", got, err)
			}
			if got, err := placement(t, "-host c p", ""); got != "c:p" || err != nil {
				t.Errorf("with a bad allocation that is not needed: got %s, %v", got, err)
			}
		})
	}
}
