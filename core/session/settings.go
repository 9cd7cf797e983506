package session

import (
	"cmp"
	"os"
	"strconv"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/shmmod"
)

// readSettings fills in c from the environment, and returns the settings that are the device's.
func (c *Config) readSettings() (device ch4.Config, err error) {
	if err := tune.Err(); err != nil {
		return device, fault.Arg.Errorf("%w", err)
	}
	device.Callers, device.Logger = c.Callers, c.Logger
	useShm, badShm := flag("METHANE_SHM", true)
	check, badCheck := flag("METHANE_CHECK", false)
	device.SharedMemory = useShm && shmmod.Supported
	c.Check = c.Check || check
	c.Netmod = cmp.Or(c.Netmod, os.Getenv("METHANE_NETMOD"))
	if c.Logger == nil {
		level, err := zapcore.ParseLevel(cmp.Or(os.Getenv("METHANE_LOG"), "warn"))
		if err != nil {
			return device, fault.Arg.Errorf("METHANE_LOG must be debug, info, warn or error: %w", err)
		}
		encoder := zapcore.NewConsoleEncoder(zap.NewDevelopmentEncoderConfig())
		device.Logger = zap.New(zapcore.NewCore(encoder, zapcore.Lock(os.Stderr), level)).Named("mpi")
	}
	return device, cmp.Or(badShm, badCheck)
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
