// Package mpiexec is the command of that name. It reads the command line and the config file
// (flags.go, config.go, repeat.go), turns them into hosts and programs (plan.go), and has package
// launch run those, while it relays the terminal's signals and input (terminal.go).
package mpiexec

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/methane/methane/internal/launch"
	"github.com/methane/methane/internal/launch/hosts"
	"github.com/methane/methane/internal/launch/remote"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/internal/version"
)

// Exit codes of mpiexec's own. Otherwise it exits with the job's.
const (
	exitUsage   = 2
	exitTimeout = 124
)

// Main runs the command with these arguments, and returns its exit code.
func Main(args []string) int {
	if slices.Equal(args, []string{remote.AgentFlag}) {
		if err := remote.Serve(launch.Local{}, os.Stdin, os.Stdout); err != nil {
			fmt.Fprintln(os.Stderr, "mpiexec agent:", err)
			return 1
		}
		return 0
	}
	code, err := run(args)
	if errors.Is(err, flag.ErrHelp) {
		fmt.Print(usage)
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "mpiexec:", err)
		return cmp.Or(code, exitUsage)
	}
	return code
}

// run runs the job and returns its exit code, or 0 and why it cannot be tried.
func run(args []string) (int, error) {
	cfg, err := parseArgs(args)
	if err != nil {
		return 0, err
	}
	if cfg.version {
		fmt.Println(version.Line("mpiexec"))
		return 0, nil
	}
	if err := tune.Err(); err != nil {
		return 0, err
	}
	dialer, err := newDialer(cfg.launcher == "slurm" || cfg.launcher == "" && hosts.InSlurm())
	if err != nil {
		return 0, err
	}
	defer dialer.close()
	pool, cmds, err := cfg.plan(dialer.host)
	if err != nil {
		return 0, err
	}
	stdin, err := rankInput()
	if err != nil {
		return 0, err
	}
	collector, err := newCollector(cfg)
	if err != nil {
		return 0, err
	}

	l := launch.New(launch.Options{
		Stdin:     stdin,
		Placer:    pool,
		Label:     cfg.label,
		Terminal:  [2]bool{launch.Stdout: isTerminal(os.Stdout), launch.Stderr: isTerminal(os.Stderr)},
		Bind:      cfg.bindTo == "core",
		KeepGoing: cfg.keepGoing,
		Collector: collector,
	})
	relaySignals(l)
	if cfg.timeout > 0 {
		why := fmt.Sprintf("the job timed out after %v", cfg.timeout)
		time.AfterFunc(cfg.timeout, func() { l.Expire(exitTimeout, why) })
	}
	code := l.Run(cmds)
	if cfg.stats {
		fmt.Fprint(os.Stderr, collector.Stats())
	}
	remark, err := collector.Close()
	if remark != "" {
		fmt.Fprintln(os.Stderr, "mpiexec:", remark)
	}
	if err != nil {
		return cmp.Or(code, 1), fmt.Errorf("the trace is incomplete: %w", err)
	}
	return code, nil
}
