package pmi

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// claimVar names the Slurm step or PMIx job of which an ancestor of this
// process is a rank. Those launchers' variables are left for the program to
// read, so this is how its children know that the variables are not theirs.
const claimVar = "METHANE_CLAIMED"

var (
	thisProcess process
	errLauncher error // why the launcher of this process cannot be joined
)

// The launcher is claimed before main runs, as main may start other programs
// before it joins.
func init() {
	thisProcess.link, errLauncher = claimLauncher()
}

// claimLauncher returns a link to the launcher, or nil if there is none, and
// hides the launcher from the programs that this process starts.
func claimLauncher() (link, error) {
	fd, port := os.Getenv("PMI_FD"), os.Getenv("PMI_PORT")
	step := os.Getenv("PMIX_NAMESPACE") + "/" + os.Getenv("SLURM_JOB_ID") + "/" + os.Getenv("SLURM_STEP_ID")
	inherited := os.Getenv(claimVar) == step
	l, err := findLauncher(fd, port, inherited)
	if l == nil && err == nil {
		return nil, nil
	}
	return l, errors.Join(err, os.Unsetenv("PMI_FD"), os.Unsetenv("PMI_PORT"), os.Setenv(claimVar, step))
}

func findLauncher(fd, port string, inherited bool) (link, error) {
	switch {
	case fd != "":
		return inheritSocket(fd)
	case inherited:
		return nil, nil
	case os.Getenv("PMIX_NAMESPACE") != "":
		return newPMIx()
	case port != "":
		return nil, errors.New("pmi: the launcher offers PMI on a network port, which is not supported: run it without -pmi-port, or use Methane's mpiexec")
	case intVar("SLURM_STEP_NUM_TASKS") > 1:
		return nil, fmt.Errorf("pmi: srun started %d tasks with no way to find each other: run srun --mpi=pmi2", intVar("SLURM_STEP_NUM_TASKS"))
	}
	for _, name := range []string{"OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE"} {
		if n := intVar(name); n > 1 {
			return nil, fmt.Errorf("pmi: %s is %d, but the launcher that set it gave no PMI connection: start the program with Methane's mpiexec", name, n)
		}
	}
	return nil, nil
}

// inheritSocket takes over the descriptor that PMI_FD names.
func inheritSocket(number string) (link, error) {
	fd, err := strconv.Atoi(number)
	if err == nil {
		_, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	}
	if err != nil {
		return nil, fmt.Errorf("pmi: PMI_FD=%s is not an open socket; a wrapper around the program must pass it on: %w", number, err)
	}
	unix.CloseOnExec(fd)
	self := identity{rank: intVar("PMI_RANK"), size: intVar("PMI_SIZE")}
	if self.rank < 0 || self.rank >= self.size {
		return nil, fmt.Errorf("pmi: PMI_RANK=%q and PMI_SIZE=%q do not name a rank", os.Getenv("PMI_RANK"), os.Getenv("PMI_SIZE"))
	}
	return &client{fd: fd, self: self, spawned: intVar("PMI_SPAWNED") == 1}, nil
}

// intVar returns the value of a numeric variable, or -1.
func intVar(name string) int {
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil {
		return -1
	}
	return n
}

// IsLauncherVar reports whether a NAME=value setting ties a process to its
// launcher, and so must not be handed to the ranks of another job.
func IsLauncherVar(setting string) bool {
	for _, prefix := range []string{"PMI_", "PMIX_NAMESPACE=", "PMIX_RANK=", "OMPI_COMM_WORLD_", "MPI_LOCALNRANKS=", "MPI_LOCALRANKID=", claimVar + "="} {
		if strings.HasPrefix(setting, prefix) {
			return true
		}
	}
	return false
}
