package pmi

import (
	"context"
	"fmt"
)

// Methane's ranks tell its launchers which jobs a spawn connects, with these additions:
//
//	tie name=N child=C held=H   takes or drops the rank's hold on a tie; answered by tie_ack
//	abort_connected             says that the abort which follows is for those jobs too; it has no reply
//
// A finalize drops all of a rank's holds.

// A Tie is a rank's part in the connection that one spawn has made.
type Tie struct {
	Name  string // the same on both sides, without spaces
	Child bool   // the rank is on the spawned side
	Held  bool   // the rank has not disconnected
}

// ReportTie returns once the launcher knows, so that it also does when it hears of a
// failure that comes later. It does nothing under other launchers.
func ReportTie(job Job, tie Tie) {
	if c := nativeClientOf(job); c != nil {
		request := fmt.Sprintf("cmd=tie name=%s child=%t held=%t", tie.Name, tie.Child, tie.Held)
		_, _ = c.conn.call(context.Background(), request, "tie_ack") // a launcher that is gone ends nothing
	}
}

func parseTie(m message) Tie { return Tie{m["name"], m["child"] == "true", m["held"] == "true"} }

// WidenAbort makes this rank's [Job.Abort] end the jobs that are tied to its own as well.
func WidenAbort(job Job) {
	if c := nativeClientOf(job); c != nil {
		_ = c.conn.send("cmd=abort_connected") // the abort finds out about a lost launcher
	}
}

// WideAbortRequest returns what a process in which Go can no longer run must send for a
// widened abort, up to the exit code and the newline. The socket is -1 unless the launcher
// speaks PMI-1.
func WideAbortRequest(job Job) (socket int, request string) {
	switch c := clientOf(job); {
	case c == nil:
		return -1, ""
	case c.native():
		return c.fd, "cmd=abort_connected\ncmd=abort exitcode="
	default:
		return c.fd, "cmd=abort exitcode="
	}
}

// nativeClientOf returns job's connection to one of Methane's launchers, or nil.
func nativeClientOf(job Job) *client {
	if c := clientOf(job); c != nil && c.native() {
		return c
	}
	return nil
}
