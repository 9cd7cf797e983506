package pmi

import (
	"context"
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/methane/methane/internal/tune"
)

// maxHydraScript keeps a request within what Hydra and exec take.
const maxHydraScript = 48 << 10

// SpawnThroughHydra asks Hydra to start cmds, with hosts naming the host of each
// rank. It returns [errors.ErrUnsupported] if job's launcher is not Hydra.
//
// Hydra's spawn has no environment, and drops empty arguments and newlines. So
// it is asked for a shell, which is given the real command in base64.
func SpawnThroughHydra(ctx context.Context, job Job, cmds []Cmd, hosts []string, port string) (Child, error) {
	c, err := launcherOf(job, hydra)
	if err != nil {
		return Child{}, err
	}
	// Hydra gives the children the environment that it gave this process.
	original, err := os.ReadFile("/proc/thread-self/environ")
	if err != nil {
		return Child{}, err
	}
	known := strings.Split(string(original), "\x00")
	var counted []string // a, a, b is "a:2" and "b:1"
	for host, ranks := range runs(hosts) {
		counted = append(counted, host+":"+strconv.Itoa(ranks))
	}
	shells := make([]Cmd, len(cmds))
	for i, cmd := range cmds {
		script, err := startScript(cmd, known)
		if err != nil {
			return Child{}, err
		}
		encoded := base64.StdEncoding.EncodeToString([]byte(script))
		shells[i] = Cmd{
			Path:  "/bin/sh",
			Args:  []string{"-c", `eval "$(echo $0 | base64 -d)"`, encoded},
			Hosts: []string{strings.Join(counted, ",")},
			N:     cmd.N,
		}
	}
	request := formatSpawn(shells, port, "", func(text string) string { return text })
	if _, err := c.conn.call(ctx, request, "spawn_result"); err != nil {
		return Child{}, err
	}
	ended := make(chan error, 1)
	silence := time.AfterFunc(tune.HydraSpawnTimeout, func() {
		ended <- fmt.Errorf("nothing was heard for %v of the processes that Hydra started", tune.HydraSpawnTimeout)
	})
	// Hydra cannot end one job. Children that are refused by their parent end themselves.
	return Child{Ended: ended, Kill: func() {}, Release: func() { silence.Stop() }}, nil
}

// startScript returns the shell commands that start cmd, given that the
// settings in known are made already.
func startScript(cmd Cmd, known []string) (string, error) {
	words := []string{"cd", ShellQuote(cmd.Dir)}
	changed := map[string]bool{}
	for _, setting := range cmd.Env {
		name, _, _ := strings.Cut(setting, "=")
		if !IsLauncherVar(setting) && (changed[name] || !slices.Contains(known, setting)) {
			if !isShellName(name) { // the shell would exit, and Hydra end every job
				return "", fmt.Errorf("under Hydra a new variable's name may have "+
					"only letters, digits and underscores, unlike %.40q", name)
			}
			changed[name] = true
			words = append(words, "&& export", ShellQuote(setting))
		}
	}
	words = append(words, "&& exec", ShellQuote(cmd.Path))
	for _, arg := range cmd.Args {
		words = append(words, ShellQuote(arg))
	}
	script := strings.Join(words, " ")
	if len(script) > maxHydraScript {
		return "", fmt.Errorf("under Hydra a command's arguments and new variables "+
			"may take at most %d bytes", maxHydraScript)
	}
	return script, nil
}

func isShellName(name string) bool {
	const initials = "_abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	return strings.IndexAny(name, initials) == 0 && strings.Trim(name, initials+"0123456789") == ""
}

// ShellQuote returns the word that a shell reads as s.
func ShellQuote(s string) string { return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'" }
