package session

import (
	"sync"

	"go.uber.org/zap"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/drivers"
)

// chooseNetmod sets the function that gives the device its netmod, at the first peer that
// needs one. Its error is for a request that this job is sure to depend on, and that cannot be
// met. A site may set FI_PROVIDER or UCX_TLS for all jobs, so those alone never stop one that
// keeps to its host. Rank 0 gives the warnings for the job.
func (s *Session) chooseNetmod(cfg *ch4.Config, name string, fixture Fixture) error {
	if fixture.Network != nil {
		cfg.SharedMemory = cfg.SharedMemory && fixture.Hosts != nil
		cfg.Netmod = func() (netmod.Driver, error) { return *fixture.Network, nil }
		return nil
	}
	log := cfg.Logger
	cfg.Netmod = sync.OnceValues(func() (netmod.Driver, error) {
		choice, err := drivers.Choose(name, cfg.Size)
		if choice.Warning != "" && cfg.Rank == 0 {
			log.Warn(choice.Warning)
		}
		return choice.Driver, err
	})
	asked := drivers.Asked(name)
	needed := name != "" || !cfg.SharedMemory || s.SpansHosts() && cfg.LocalSize > 0
	switch {
	case asked && needed:
		_, err := cfg.Netmod()
		return err
	case (asked || needed) && cfg.Rank == 0:
		if _, err := cfg.Netmod(); err != nil {
			log.Warn("processes on other hosts will be out of reach", zap.Error(err))
		}
	}
	return nil
}
