package launch

import (
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/topology"
)

// chosenProcsVar repeats the GOMAXPROCS that a launcher has chosen. When a rank passes its
// environment on to a spawned job, this tells such a value from one that the user has set.
const chosenProcsVar = "METHANE_GOMAXPROCS"

// An image is everything that exec needs.
type image struct {
	path, dir string
	argv, env []string
}

// newImage prepares a program for a request that has so many ranks on this host.
func newImage(request *Request, cmd Cmd, ranks int) (*image, error) {
	dir, err := filepath.Abs(cmd.Dir)
	if err == nil {
		_, err = os.Stat(dir + "/.")
	}
	if err != nil {
		return nil, fmt.Errorf("working directory: %w", err)
	}

	var env []string
	if !request.Detached { // no launcher reassembles the lines of a detached rank
		// Python would keep what a rank prints in a buffer of its own, and lose it with the job.
		env = append(env, "PYTHONUNBUFFERED=1")
	}
	env = slices.DeleteFunc(append(env, cmd.Env...), pmi.IsLauncherVar)
	env = append(env,
		"PWD="+dir,
		"PMI_FD="+strconv.Itoa(pmiDescriptor),
		"PMI_SIZE="+strconv.Itoa(request.Size),
		"MPI_LOCALNRANKS="+strconv.Itoa(ranks),
		"METHANE_LAUNCHER_PID="+strconv.Itoa(os.Getpid()))
	if request.Spawned {
		env = append(env, "PMI_SPAWNED=1")
	}
	if procs := lookupEnv(env, "GOMAXPROCS"); procs == "" || procs == lookupEnv(env, chosenProcsVar) {
		procs = strconv.Itoa(topology.Procs(topology.Cores() / ranks))
		env = append(env, "GOMAXPROCS="+procs, chosenProcsVar+"="+procs)
	}
	env = (&exec.Cmd{Env: env}).Environ() // keeps the last setting of each variable

	path, err := findProgram(cmd.Path, dir, lookupEnv(env, "PATH"))
	if err != nil {
		return nil, err
	}
	return &image{path: path, dir: dir, argv: slices.Concat([]string{cmd.Path}, cmd.Args), env: env}, nil
}

func (img image) forRank(rank, localRank int) image {
	img.env = append(slices.Clip(img.env),
		"PMI_RANK="+strconv.Itoa(rank),
		"MPI_LOCALRANKID="+strconv.Itoa(localRank))
	return img
}

func lookupEnv(env []string, name string) string {
	for _, setting := range slices.Backward(env) {
		if key, value, _ := strings.Cut(setting, "="); key == name {
			return value
		}
	}
	return ""
}

// findProgram looks a bare name up in the rank's own PATH, and then, as other
// MPI launchers do, in its working directory.
func findProgram(name, dir, searchPath string) (string, error) {
	from := func(path string) string {
		if filepath.IsAbs(path) {
			return path
		}
		return dir + "/" + path
	}
	if strings.Contains(name, "/") {
		if err := unix.Access(from(name), unix.X_OK); err != nil {
			return "", fmt.Errorf("%s: %w", name, err)
		}
		return from(name), nil
	}
	for _, folder := range append(filepath.SplitList(searchPath), ".") {
		if path, err := exec.LookPath(from(filepath.Join(folder, name))); err == nil {
			return path, nil
		}
	}
	return "", fmt.Errorf("%s: %w in PATH or in %s", name, fs.ErrNotExist, dir)
}
