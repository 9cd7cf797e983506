package session

import (
	"sync"

	"go.uber.org/zap"

	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/drivers"
)

// chooseNetmod returns the function that gives the device its netmod, at the first peer that
// needs one. Its error is for a request that this job is sure to depend on, and that cannot be
// met. A site may set FI_PROVIDER or UCX_TLS for all jobs, so those alone never stop one that
// keeps to its host. Rank 0 gives the warnings for the job.
func (s *Session) chooseNetmod(set settings, fixture Fixture) (func() (netmod.Driver, error), error) {
	if fixture.Network != nil {
		return func() (netmod.Driver, error) { return *fixture.Network, nil }, nil
	}
	job := s.Job
	choose := sync.OnceValues(func() (netmod.Driver, error) {
		choice, err := drivers.Choose(set.netmod, job.Size())
		if choice.Warning != "" && job.Rank() == 0 {
			set.logger.Warn(choice.Warning)
		}
		return choice.Driver, err
	})
	asked := drivers.Asked(set.netmod)
	needed := set.netmod != "" || !set.sharedMemory || s.SpansHosts() && job.LocalSize() > 0
	switch {
	case asked && needed:
		_, err := choose()
		return choose, err
	case (asked || needed) && job.Rank() == 0:
		if _, err := choose(); err != nil {
			set.logger.Warn("processes on other hosts will be out of reach", zap.Error(err))
		}
	}
	return choose, nil
}
