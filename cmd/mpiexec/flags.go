package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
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

Options of the whole job:
  -f FILE          read the hosts from FILE                        also -hostfile, -machinefile
  -hosts a:2,b     list the hosts
  -ppn N           give every host N slots                         also -N, -perhost, -npernode
  -map-by HOW      slot (the default), node, or ppr:N:node
  -configfile FILE read the programs from FILE, one on each line   also -config, -app
  -genv NAME VALUE set a variable for every program                also -x NAME[=VALUE]
  -l               start each line of output with its rank         also -prepend-rank, -tag-output
  -bind-to WHAT    core gives each rank its own share of a host's cores; none does not
  -iface NAME      use this network interface between hosts
  -launcher HOW    reach other hosts by ssh, or by slurm (the default in an allocation)
  -timeout TIME    say what the ranks wait for and kill them after TIME, in seconds or as in 10m
                   (default: $MPIEXEC_TIMEOUT)
  -keep-going      let the other ranks go on when one dies
  -trace FILE      write a timeline of all ranks' calls, which Perfetto opens
  -stats           print the calls, bytes, waiting time and transports at the end
  -version, -help

Ctrl-\ (SIGQUIT) prints what the ranks wait for, and lets them go on.
The exit code is that of the first failure, 128+N for signal N, or 124 for a timeout.
`

var errVersion = errors.New("the version was asked for")

// newFlagSet returns the flags, which set c and p. Each has the spellings of the other launchers.
func newFlagSet(c *config, p *program) *flag.FlagSet {
	fs := flag.NewFlagSet("mpiexec", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	value := func(names string, set func(string) error) {
		for name := range strings.FieldsSeq(names) {
			fs.Func(name, "", set)
		}
	}
	toggle := func(names string, on *bool) {
		for name := range strings.FieldsSeq(names) {
			fs.BoolVar(on, name, *on, "")
		}
	}

	value("n np", func(s string) error { return setCount(&p.n, s) })
	value("host H", func(s string) error {
		p.hosts = append(p.hosts, s)
		_, err := hosts.ParseList([]string{s})
		return err
	})
	value("env", func(s string) error { return addSetting(&p.env, s) })
	value("wdir wd", func(s string) error { p.dir = s; return nil })

	value("f hostfile machinefile", func(s string) error { c.hostFile = s; return nil })
	value("hosts", func(s string) (err error) { c.hosts, err = hosts.ParseList([]string{s}); return err })
	value("ppn N perhost npernode", func(s string) error { return setCount(&c.perHost, s) })
	value("map-by", c.setMapping)
	value("configfile config app", func(s string) error { c.configFile = s; return nil })
	value("genv", func(s string) error { return addSetting(&c.env, s) })
	value("x", func(s string) error {
		if !strings.Contains(s, "=") { // the whole environment is passed on anyway
			return nil
		}
		return addSetting(&c.env, s)
	})
	value("iface", func(s string) error { return addSetting(&c.env, "METHANE_IFACE="+s) })
	value("bind-to", func(s string) error { c.bind = s == "core"; return oneOf(s, "core", "none") })
	value("launcher", func(s string) error { c.launcher = s; return oneOf(s, "ssh", "slurm") })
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

func setCount(n *int, text string) (err error) {
	if *n, err = strconv.Atoi(text); err != nil || *n < 1 || *n > pmi.MaxRanks {
		return fmt.Errorf("it must be a whole number from 1 to %d", pmi.MaxRanks)
	}
	return nil
}

func addSetting(env *[]string, setting string) error {
	if strings.Index(setting, "=") < 1 {
		return errors.New("it must be NAME VALUE or NAME=VALUE")
	}
	*env = append(*env, setting)
	return nil
}

func oneOf(s, a, b string) error {
	if s != a && s != b {
		return fmt.Errorf("it must be %s or %s", a, b)
	}
	return nil
}

func (c *config) setMapping(how string) error {
	switch fields := strings.Split(strings.TrimSuffix(strings.ToLower(how), ":oversubscribe"), ":"); {
	case len(fields) == 3 && fields[0] == "ppr" && fields[2] == "node":
		return setCount(&c.perHost, fields[1])
	case len(fields) == 1 && fields[0] == "node":
		c.byNode = true
	case len(fields) == 1 && (fields[0] == "slot" || fields[0] == "core" || fields[0] == ""):
	default:
		return errors.New("it must be slot, node or ppr:N:node")
	}
	return nil
}

func (c *config) setTraceFile(name string) error {
	// Hydra's -trace takes no value, and the next option must not become a file.
	if c.traceFile = name; name == "" || name[0] == '-' {
		return errors.New("it must be the name of a file")
	}
	return nil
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

// newConfig returns the defaults.
func newConfig() (*config, error) {
	c := new(config)
	if text := os.Getenv("MPIEXEC_TIMEOUT"); text != "" {
		if err := c.setTimeout(text); err != nil {
			return nil, fmt.Errorf("MPIEXEC_TIMEOUT is %q: %w", text, err)
		}
	}
	return c, nil
}
