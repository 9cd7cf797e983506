package pmi

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

var (
	thisProcess process
	thisClaim   = claim{mailbox: -1}
	errLauncher error // why the launcher of this process cannot be joined
)

// The launcher is claimed before main runs, as main may start other programs
// before it joins.
func init() {
	thisProcess.link, errLauncher = claimLauncher()
}

// claimLauncher returns a link to the launcher, or nil if there is none, and
// hides the launcher from the programs that this process starts.
func claimLauncher() (l link, err error) {
	variable := os.Getenv("PMI_FD")
	socket, number := -1, -1
	if earlier, found := earlierClaim(variable); found {
		var passes bool
		if socket, passes, err = earlier.inherit(); !passes {
			return nil, nil
		}
		number = earlier.mailbox
	} else if variable != "" {
		socket, err = parseSocket(variable)
		number = socket
	}
	if err == nil {
		l, err = findLauncher(socket)
	}
	if l == nil && err == nil {
		return nil, nil
	}
	thisClaim = newClaim(socket, number)
	return l, errors.Join(err, os.Unsetenv("PMI_FD"), os.Setenv(claimVar, thisClaim.String()))
}

// takePlace takes the PMI socket out of the mailbox (see claim.go), after which no other
// program can inherit the claim.
var takePlace = sync.OnceValue(func() error {
	if thisClaim.mailbox < 0 {
		return nil
	}
	socketPlace.Release()
	socket, err := receive(thisClaim.mailbox, 0)
	if c, ok := thisProcess.link.(*client); ok {
		c.fd = socket
	}
	return err
})

// findLauncher is given the PMI socket, or -1.
func findLauncher(socket int) (link, error) {
	switch tasks := intVar("SLURM_STEP_NUM_TASKS"); {
	case socket >= 0:
		return newClient(socket)
	case os.Getenv("PMIX_NAMESPACE") != "":
		return &pmixClient{fencing: make(chan struct{}, 1)}, nil
	case os.Getenv("PMI_PORT") != "":
		return nil, errors.New("pmi: the launcher offers PMI on a network port, which is not supported: " +
			"run it without -pmi-port, or use Methane's mpiexec")
	case tasks > 1:
		return nil, fmt.Errorf("pmi: srun started %d tasks with no way to find each other: "+
			"run srun --mpi=pmi2", tasks)
	}
	for _, name := range []string{"OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE"} {
		if n := intVar(name); n > 1 {
			return nil, fmt.Errorf("pmi: %s is %d, but the launcher that set it gave no PMI connection: "+
				"start the program with Methane's mpiexec", name, n)
		}
	}
	return nil, nil
}

// parseSocket returns the descriptor that PMI_FD names.
func parseSocket(variable string) (int, error) {
	fd, err := strconv.Atoi(variable)
	if err == nil {
		_, err = unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TYPE)
	}
	if err != nil {
		return -1, fmt.Errorf("pmi: PMI_FD=%s is not an open socket; "+
			"a wrapper around the program must pass it on: %w", variable, err)
	}
	return fd, nil
}

func newClient(socket int) (link, error) {
	unix.CloseOnExec(socket)
	self := identity{rank: intVar("PMI_RANK"), size: intVar("PMI_SIZE")}
	if self.rank < 0 || self.rank >= self.size {
		return nil, fmt.Errorf("pmi: PMI_RANK=%q and PMI_SIZE=%q do not name a rank",
			os.Getenv("PMI_RANK"), os.Getenv("PMI_SIZE"))
	}
	return &client{fd: socket, self: self, spawned: intVar("PMI_SPAWNED") == 1}, nil
}

// intVar returns the value of a numeric variable, or -1.
func intVar(name string) int {
	n, err := strconv.Atoi(os.Getenv(name))
	if err != nil {
		return -1
	}
	return n
}

// IsLauncherVar reports whether a NAME=value setting points a process to its
// launcher, and so must not be handed to the ranks of another job.
func IsLauncherVar(setting string) bool {
	prefixes := []string{
		"PMI_", "PMIX_NAMESPACE=", "PMIX_RANK=", "OMPI_COMM_WORLD_",
		"MPI_LOCALNRANKS=", "MPI_LOCALRANKID=", claimVar + "=",
	}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(setting, prefix) })
}
