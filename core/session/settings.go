package session

import (
	"cmp"
	"os"
	"strconv"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/methane/methane/ch4/progress"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/shmmod"
)

type settings struct {
	netmod       string
	sharedMemory bool
	check        bool
	localRank    int
	cores        int // of the host, as the launcher counted before it bound us
	callers      progress.Mode
	logger       *zap.Logger
}

func readSettings(cfg Config) (s settings, err error) {
	if err := tune.Err(); err != nil {
		return s, fault.Arg.Errorf("%w", err)
	}
	s = settings{netmod: cmp.Or(cfg.Netmod, os.Getenv("METHANE_NETMOD")), callers: cfg.Callers, logger: cfg.Logger}
	if s.cores, _ = strconv.Atoi(os.Getenv("METHANE_CORES")); s.cores == 0 { // under another launcher
		s.cores = topology.Cores()
	}
	if s.localRank, err = strconv.Atoi(os.Getenv("MPI_LOCALRANKID")); err != nil {
		s.localRank = -1
	}
	if s.sharedMemory, err = flag("METHANE_SHM", true); err != nil {
		return s, err
	}
	s.sharedMemory = s.sharedMemory && shmmod.Supported
	if s.check, err = flag("METHANE_CHECK", false); err != nil {
		return s, err
	}
	s.check = s.check || cfg.Check
	if s.logger == nil {
		level, err := zapcore.ParseLevel(cmp.Or(os.Getenv("METHANE_LOG"), "warn"))
		if err != nil {
			return s, fault.Arg.Errorf("METHANE_LOG must be debug, info, warn or error: %w", err)
		}
		encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
		s.logger = zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), level)).Named("mpi")
	}
	return s, nil
}

func flag(name string, otherwise bool) (bool, error) {
	text := os.Getenv(name)
	if text == "" {
		return otherwise, nil
	}
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, fault.Arg.Errorf("%s must be 0 or 1, not %q", name, text)
	}
	return value, nil
}
