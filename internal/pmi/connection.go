package pmi

import (
	"context"
	"fmt"
)

// A spawn connects the spawning processes and the spawned ones, in the sense of the MPI standard,
// and MPI_Abort ends all that are connected. Methane's ranks tell its launchers with these additions:
//
//	connection name=N child=C connected=B   the rank enters or leaves one; answered by connection_ack
//	abort connected=true                    the abort is for the connected jobs too
//
// A rank that finalizes leaves all its connections.

// A Connection is a rank's part in the connection that one spawn has made.
type Connection struct {
	Name      string // the same on both sides, without spaces
	Child     bool   // the rank is on the spawned side
	Connected bool   // false once the rank has disconnected
}

// ReportConnection returns once the launcher has recorded the change, so that a later failure
// cannot overtake it. It does nothing under launchers other than Methane's.
func ReportConnection(job Job, to Connection) {
	if c := clientOf(job, mpiexec, spawner); c != nil {
		request := fmt.Sprintf("cmd=connection name=%s child=%t connected=%t", to.Name, to.Child, to.Connected)
		_, _ = c.conn.call(context.Background(), request, "connection_ack") // a launcher that is gone ends nothing
	}
}

// WidenAbort makes this rank's [Job.Abort] end the jobs that are connected to its own as well.
func WidenAbort(job Job) {
	if c := clientOf(job, mpiexec, spawner); c != nil {
		c.wideAbort.Store(true)
	}
}

// WideAbortRequest lets C code abort the connected jobs where it cannot call Go. That code
// must write the request to the socket, followed by the exit code and a newline. The socket
// is -1 unless the launcher speaks PMI-1.
func WideAbortRequest(job Job) (socket int, request string) {
	if c := clientOf(job); c != nil {
		return c.fd, c.abortRequest(true)
	}
	return -1, ""
}

// abortRequest lacks the exit code at its end.
func (c *client) abortRequest(wide bool) string {
	if wide && c.native() {
		return "cmd=abort connected=true exitcode="
	}
	return "cmd=abort exitcode="
}
