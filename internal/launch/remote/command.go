package remote

import (
	"strconv"

	"github.com/methane/methane/internal/pmi"
)

// AgentFlag makes mpiexec an agent.
const AgentFlag = "-agent"

// SSH returns the command that starts the program agent on a host. ssh is the
// client and its first options, which override those given here. user and port
// may be zero.
func SSH(ssh []string, host, user string, port int, agent string) []string {
	argv := append(ssh[:len(ssh):len(ssh)], "-T",
		"-o", "BatchMode=yes", "-o", "ConnectTimeout=30",
		"-o", "ServerAliveInterval=5", "-o", "ServerAliveCountMax=5")
	if user != "" {
		argv = append(argv, "-l", user)
	}
	if port != 0 {
		argv = append(argv, "-p", strconv.Itoa(port))
	}
	return append(argv, "--", host, "exec "+pmi.ShellQuote(agent)+" "+AgentFlag)
}

// Srun returns the command that starts the program agent, with all of the job's
// cores there, on a node of the current Slurm allocation.
func Srun(node, agent string) []string {
	return []string{
		"srun", "--nodes=1", "--ntasks=1", "--ntasks-per-node=1", "--nodelist=" + node,
		"--overlap", "--whole", "--cpu-bind=none", "--mpi=none", "--quiet", agent, AgentFlag,
	}
}
