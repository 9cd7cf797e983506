package mpi

import (
	"os"

	"github.com/methane/methane/internal/version"
)

// LibraryVersion returns this library's name and release, such as "Methane v1.2.0"
// (MPI_Get_library_version).
func LibraryVersion() string { return "Methane " + version.String() }

// ProcessorName returns the name of the host that this process runs on
// (MPI_Get_processor_name). It asks no resolver.
func ProcessorName() string {
	name, _ := os.Hostname() // which Linux always has
	return name
}
