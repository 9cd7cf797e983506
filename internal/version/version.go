// Package version names the release of Methane that a program was built with.
package version

import (
	"flag"
	"fmt"
	"os"
	"runtime/debug"
)

const module = "github.com/methane/methane"

// stamped is set by the linker for a release archive, which has no module version.
var stamped string

// String returns the release, such as "v1.2.0" or "(devel)".
func String() string {
	info, ok := debug.ReadBuildInfo()
	if stamped != "" || !ok {
		return stamped
	}
	for _, dep := range info.Deps {
		if dep.Path == module {
			return dep.Version
		}
	}
	return info.Main.Version
}

// Line returns what a command prints for -version.
func Line(command string) string { return fmt.Sprintf("%s (Methane) %s", command, String()) }

// Flag adds -version to the command line of package flag.
func Flag(command string) {
	flag.BoolFunc("version", "print the version and exit", func(string) error {
		fmt.Println(Line(command))
		os.Exit(0)
		return nil
	})
}
