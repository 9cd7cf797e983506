package session

import (
	"encoding/json"
	"fmt"

	"github.com/methane/methane/av"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/trace"
)

// inspect answers mpiexec's question what this process is doing.
func inspect() string {
	defer trace.Flush()                     // the job may be about to be killed
	state, _ := json.Marshal(ch4.Inspect()) // it has only numbers and strings
	return string(state)
}

// startRecording records the process's calls, if mpiexec wants them.
func (s *Session) startRecording(reporter *pmi.Reporter, job av.JobID) (err error) {
	if reporter == nil || reporter.Recording == "" {
		return nil
	}
	self := av.Name{Job: job, Rank: int32(s.Job.Rank())}
	if s.stopRecording, err = trace.Start(reporter.Recording, self, reporter.Record); err != nil {
		return fmt.Errorf("start the trace that mpiexec asked for: %w", err)
	}
	return nil
}
