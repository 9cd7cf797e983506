package pmi

import (
	"bytes"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A job whose spawner has exited has no launcher left to carry out an abort, so the rank
// that aborts does. All the ranks are on one host, and have named their processes in
//
//	barrier_in process=PID@START    which the server publishes as that rank's processKey

func processKey(rank int) string { return "methane-process-" + strconv.Itoa(rank) }

// processName adds a process's start time to its id, which a later process may reuse. It
// returns "" if the process has gone, or the system has no /proc.
func processName(pid string) string {
	const startField = 19
	if start := statField(pid, startField); start != "" {
		return pid + "@" + start
	}
	return ""
}

// statField returns one of the fields that the kernel lists after a process's name, or "".
func statField(pid string, field int) string {
	stat, _ := os.ReadFile("/proc/" + pid + "/stat")
	fields := bytes.Fields(stat[bytes.LastIndexByte(stat, ')')+1:])
	if len(fields) <= field {
		return ""
	}
	return string(fields[field])
}

func (c *client) killOtherRanks() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for rank := range c.self.size {
		name := c.snapshot[processKey(rank)]
		id, _, _ := strings.Cut(name, "@")
		if pid, _ := strconv.Atoi(id); pid > 0 && rank != c.self.rank && processName(id) == name {
			_ = unix.Kill(pid, unix.SIGKILL) // it may have just gone
		}
	}
}
