package mpiexec

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/methane/methane/internal/launch/hosts"
	"github.com/methane/methane/internal/pmi"
)

const usage = `Usage: mpiexec [options] program [arguments] [: [options] program [arguments]]...

Options of one program:
  -n N             start N ranks (default: one for each slot)      also -np
  -host a:2,b      run on these hosts                              also -H
  -env NAME VALUE  set a variable; NAME=VALUE works too
  -wdir DIR        run in DIR (default: this directory)

Options of the whole job; given again with another program, they are that program's:
  -f FILE          read the hosts from FILE                        also -hostfile, -machinefile
  -hosts a:2,b     list the hosts (default: those of the batch allocation, or this one)
  -ppn N           give every host N slots                         also -N, -perhost, -npernode
  -map-by HOW      slot (the default), node, or ppr:N:node
  -x NAME[=VALUE]  set a variable
  -iface NAME      use this network interface between hosts

Options of the whole job only:
  -configfile FILE read the programs from FILE, one on each line   also -config, -app
  -genv NAME VALUE set a variable for every program
  -l               start each line of output with its rank         also -prepend-rank, -tag-output
  -bind-to WHAT    core gives each rank its own share of a host's cores; none does not
  -launcher HOW    reach other hosts by ssh, or by slurm (the default in its allocations)
  -timeout TIME    say what the ranks wait for and kill them after TIME, in seconds or as in 10m
                   (default: $MPIEXEC_TIMEOUT)
  -keep-going      let the other ranks go on when one dies
  -trace FILE      write a timeline of all ranks' calls, which Perfetto opens
  -stats           print the calls, bytes, waiting time and transports at the end
  -version, -help

Ctrl-\ (SIGQUIT) prints what the ranks wait for, and lets them go on.
The exit code is that of the first failure, 128+N for signal N, or 124 for a timeout.
`

var errNotAFile = errors.New("it must be the name of a file")

// newFlagSet returns the flags, which set c and p. Each has the spellings of the other launchers.
func newFlagSet(c *config, p *program) *flag.FlagSet {
	fs := flag.NewFlagSet("mpiexec", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	value := func(names string, set setter) {
		for name := range strings.FieldsSeq(names) {
			fs.Func(name, "", set)
		}
	}
	toggle := func(names string, on *bool) {
		for name := range strings.FieldsSeq(names) {
			fs.BoolVar(on, name, *on, "")
		}
	}

	value("n np", count(&p.n))
	value("host H", func(s string) error {
		entries, err := hosts.ParseList(s)
		p.hosts = append(p.hosts, entries...)
		return err
	})
	value("env", setting(&p.env))
	value("wdir wd", func(s string) error { return setOnce(&p.dir, s) })

	value("f hostfile machinefile", func(s string) error {
		if s == "" {
			return errNotAFile
		}
		p.addList(hostList{file: s})
		return nil
	})
	value("hosts", func(s string) error {
		p.addList(hostList{text: s})
		_, err := hosts.ParseList(s)
		return err
	})
	value("ppn N perhost npernode", count(&p.perHost))
	value("map-by", p.setMapping)
	value("x", p.addExport)
	value("iface", func(s string) error { return p.addExport("METHANE_IFACE=" + s) })

	value("configfile config app", func(s string) error { return setOnce(&c.configFile, s) })
	value("genv", setting(&c.genv))
	value("bind-to", choice(&c.bindTo, "core", "none"))
	value("launcher", choice(&c.launcher, "ssh", "slurm"))
	value("timeout", c.setTimeout)
	value("trace", c.setTraceFile)
	toggle("stats", &c.stats)
	toggle("l prepend-rank tag-output", &c.label)
	toggle("keep-going", &c.keepGoing)
	toggle("version V", &c.version)
	// Other launchers need these for what is always so here.
	toggle("oversubscribe allow-run-as-root genvall envall export", new(bool))
	return fs
}

// parseFlags sets the options at the start of args, and returns the rest.
func parseFlags(fs *flag.FlagSet, args []string) ([]string, error) {
	// Package flag gives a flag one word, but -env NAME VALUE has two.
	for len(args) > 0 && strings.HasPrefix(args[0], "-") && args[0] != "-" {
		if args[0] == "--" {
			return args[1:], nil
		}
		name := strings.TrimLeft(args[0], "-")
		option, n := args[:1], 1
		if f := fs.Lookup(name); f != nil && len(args) > 1 {
			if _, isToggle := f.Value.(interface{ IsBoolFlag() bool }); !isToggle {
				option, n = args[:2], 2
			}
		}
		if (name == "env" || name == "genv") && len(args) > 2 && !strings.Contains(args[1], "=") {
			option, n = []string{args[0], args[1] + "=" + args[2]}, 3
		}
		if err := fs.Parse(option); err != nil {
			return nil, fmt.Errorf("%w (see mpiexec -help)", err)
		}
		args = args[n:]
	}
	return args, nil
}

// A setter takes the value of a flag.
type setter = func(text string) error

func count(option *int) setter {
	return func(text string) error {
		n, err := strconv.Atoi(text)
		if err != nil || n < 1 || n > pmi.MaxRanks {
			return fmt.Errorf("it must be a whole number from 1 to %d", pmi.MaxRanks)
		}
		return setOnce(option, n)
	}
}

func setting(env *[]string) setter {
	return func(text string) error {
		if strings.Index(text, "=") < 1 {
			return errors.New("it must be NAME VALUE or NAME=VALUE")
		}
		*env = append(*env, text)
		return nil
	}
}

func (p *program) addExport(text string) error {
	name, _, hasValue := strings.Cut(text, "=")
	if name == "" {
		return errors.New("it must be NAME or NAME=VALUE")
	}
	if !hasValue {
		text = "" // the whole environment is passed on anyway
	}
	p.exports[name] = text
	return nil
}

func choice(option *string, a, b string) setter {
	return func(text string) error {
		if text != a && text != b {
			return fmt.Errorf("it must be %s or %s", a, b)
		}
		return setOnce(option, text)
	}
}

func (p *program) setMapping(text string) error {
	how := policy(strings.TrimSuffix(strings.ToLower(text), ":oversubscribe"))
	n := min(max(how.perHost(), 1), pmi.MaxRanks)
	switch how {
	case "":
		return nil
	case "core":
		return setOnce(&p.mapBy, "slot")
	case "slot", "node", policy(fmt.Sprintf("ppr:%d:node", n)):
		return setOnce(&p.mapBy, how)
	}
	return fmt.Errorf("it must be slot, node or ppr:N:node, with N from 1 to %d", pmi.MaxRanks)
}

func (c *config) setTraceFile(name string) error {
	// Hydra's -trace takes no value, and the next option must not become a file.
	if name == "" || name[0] == '-' {
		return errNotAFile
	}
	return setOnce(&c.traceFile, name)
}

func (c *config) setTimeout(text string) (err error) {
	if _, notNumber := strconv.ParseFloat(text, 64); notNumber == nil {
		text += "s"
	}
	if c.timeout, err = time.ParseDuration(text); err != nil {
		return errors.New("it must be a number of seconds, or a time such as 10m")
	}
	return nil
}
