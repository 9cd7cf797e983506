package front

import (
	"fmt"
	"os"
	"runtime"
	"strings"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/internal/version"
)

func getVersion() (major, minor int, _ error)    { return abi.Version, abi.Subversion, nil }
func abiGetVersion() (major, minor int, _ error) { return abi.AbiVersion, abi.AbiSubversion, nil }

func getLibraryVersion() (string, error) {
	return fmt.Sprintf("Methane %s, MPI %d.%d standard ABI", version.String(), abi.Version, abi.Subversion), nil
}

func getProcessorName() (string, error) {
	name, err := os.Hostname()
	return clip(name, abi.MaxProcessorName), err
}

// getHwResourceInfo names no resources, as MPI_Comm_split_type divides by host only.
func getHwResourceInfo() (abi.Handle, error) { return newInfo() }

func abiGetInfo() (abi.Handle, error) {
	return newInfo("mpi_aint_size", "8", "mpi_count_size", "8", "mpi_offset_size", "8")
}

// No Fortran compiler has described itself to this library.
func abiGetFortranInfo() (abi.Handle, error) { return abi.InfoNull, nil }
func abiGetFortranBooleans() (bool, error)   { return false, nil }

func describeEnvironment(i *info, args []string) {
	if len(args) > 0 {
		i.set("command", clip(args[0], abi.MaxInfoVal))
	}
	if len(args) > 1 {
		i.set("argv", clip(strings.Join(args[1:], " "), abi.MaxInfoVal))
	}
	if host, err := getProcessorName(); err == nil {
		i.set("host", host)
	}
	if dir, err := os.Getwd(); err == nil {
		i.set("wdir", clip(dir, abi.MaxInfoVal))
	}
	i.set("arch", runtime.GOARCH)
}
