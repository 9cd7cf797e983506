package mpiexec

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/google/shlex"

	"github.com/methane/methane/internal/launch/hosts"
)

// A config is what the command line and the config file ask for.
type config struct {
	programs     []program
	configFile   string
	job          repeatable
	defaultHosts []hosts.Entry // from a -host beside -configfile
	genv         []string
	launcher     string
	bindTo       string
	timeout      time.Duration
	traceFile    string

	label, keepGoing, stats, version bool
}

// A program is one group of arguments.
type program struct {
	argv  []string
	n     int // 0 for one rank in each slot
	hosts []hosts.Entry
	env   []string
	dir   string

	repeatable // which may turn out to be the job's
}

// hasOptions reports whether p has options that make sense only with a program.
func (p *program) hasOptions() bool { return p.n != 0 || p.hosts != nil || p.env != nil || p.dir != "" }

var errNoProgram = errors.New("no program is named (see mpiexec -help)")

func parseArgs(args []string) (*config, error) {
	c := new(config)
	if text := os.Getenv("MPIEXEC_TIMEOUT"); text != "" {
		if err := c.setTimeout(text); err != nil {
			return nil, fmt.Errorf("MPIEXEC_TIMEOUT is %q: %w", text, err)
		}
	}
	loose, err := c.addPrograms(args, false)
	switch {
	case err != nil:
		return nil, err
	case c.version:
		return c, nil
	case c.configFile != "" && len(c.programs) > 0:
		return nil, errors.New("name the programs either in a config file or on the command line, not in both")
	case c.configFile != "":
		name := c.configFile
		text, err := hosts.ReadText(name)
		if err == nil {
			err = c.addConfig(text)
		}
		if err != nil {
			return nil, fmt.Errorf("config file %s: %w", name, err)
		}
		c.defaultHosts = loose.hosts
		for i := range c.programs {
			p := &c.programs[i]
			p.n = cmp.Or(p.n, loose.n)
			p.dir = cmp.Or(p.dir, loose.dir)
			p.env = slices.Concat(loose.env, p.env)
		}
	case len(c.programs) == 0 || loose.hasOptions():
		return nil, errNoProgram
	}
	for _, p := range c.programs {
		c.job.fillFrom(p.repeatable)
	}
	return c, nil
}

// addPrograms reads groups of options, a program and its arguments, separated by
// colons. It returns the options that are left over with no program after them.
func (c *config) addPrograms(args []string, inFile bool) (loose program, err error) {
	for len(args) > 0 {
		p := program{repeatable: repeatable{exports: map[string]string{}}}
		if args, err = parseFlags(newFlagSet(c, &p), args); err != nil {
			return p, err
		}
		if len(args) == 0 {
			return p, c.addJobOptions(p)
		}
		switch end := slices.Index(args, ":"); {
		case end < 0:
			p.argv, args = args, nil
		case end > 0:
			p.argv, args = args[:end], args[end+1:]
		case inFile && len(args) > 1: // MVAPICH's "-n 2 : program arguments"
			p.argv, args = args[1:], nil
		default:
			return p, errNoProgram
		}
		c.programs = append(c.programs, p)
	}
	return program{}, nil
}

// addConfig reads a config file, each line of which is like a command line.
func (c *config) addConfig(text string) error {
	c.configFile = ""
	var joined strings.Builder
	// The empty last line ends a continued one.
	for i, line := range strings.Split(text+"\n", "\n") {
		if strings.HasPrefix(strings.TrimSpace(line), "#") {
			continue
		}
		line, continued := strings.CutSuffix(strings.TrimSpace(line), `\`)
		joined.WriteString(line + " ")
		if continued {
			continue
		}
		if err := c.addLine(joined.String()); err != nil {
			return fmt.Errorf("line %d: %w", i+1, err)
		}
		joined.Reset()
	}
	if len(c.programs) == 0 {
		return errNoProgram
	}
	return nil
}

func (c *config) addLine(line string) error {
	args, err := shlex.Split(line)
	if err != nil {
		return err
	}
	loose, err := c.addPrograms(args, true)
	switch {
	case err != nil:
		return errors.New(err.Error()) // -help in a file is a mistake, not a request
	case c.configFile != "":
		return errors.New("a config file cannot name another")
	case loose.hasOptions():
		return errNoProgram
	}
	return nil
}
