package session

import (
	"encoding/json"
	"fmt"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/trace"
)

// startReports lets mpiexec ask what this process is doing, and records its calls if
// mpiexec wants them.
func (s *Session) startReports() (err error) {
	reporter := pmi.NewReporter(s.Job, inspect)
	if reporter == nil || reporter.Recording() == "" {
		return nil
	}
	if s.stopRecording, err = trace.Start(reporter.Recording(), s.Job.Rank(), reporter.Record); err != nil {
		return fmt.Errorf("start the trace that mpiexec asked for: %w", err)
	}
	return nil
}

func inspect() string {
	trace.Flush()                           // the job may be about to be killed
	state, _ := json.Marshal(ch4.Inspect()) // it has only numbers and strings
	return string(state)
}
