// Mpiinfo tells what this build of Methane can use on this host, which network
// module and interface it would choose and why, and the value of every setting and threshold.
//
// It exits with 1 if the settings ask for something that cannot be had.
package main

import (
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"text/tabwriter"

	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/internal/version"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/drivers"
)

const usage = "usage: mpiinfo\n\nShows the network modules, the one that a job would use here, and the settings."

func main() {
	version.Flag("mpiinfo")
	flag.Usage = func() {
		fmt.Fprintln(flag.CommandLine.Output(), usage)
		flag.PrintDefaults()
	}
	flag.Parse()
	if flag.NArg() > 0 {
		flag.Usage()
		os.Exit(2)
	}
	if err := report(os.Stdout); err != nil {
		fmt.Fprintln(os.Stderr, "mpiinfo:", err)
		os.Exit(1)
	}
}

// report writes all that it can, and returns what would stop a job.
func report(out io.Writer) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintf(table, "%s, %s on %s/%s, %d cores\n",
		version.Line("mpiinfo"), runtime.Version(), runtime.GOOS, runtime.GOARCH, topology.Cores())

	fmt.Fprintln(table, "\nNetwork modules")
	for _, module := range drivers.Modules() {
		text := "not built; it needs " + module.Needs
		if module.Driver != nil {
			text = describe(module.Driver.Probe())
		}
		fmt.Fprintf(table, "  %s\t%s\n", module.Name, text)
	}

	fmt.Fprintln(table, "\nBetween hosts")
	err := errors.Join(reportNetmod(table), reportAddresses(table))

	fmt.Fprintln(table, "\nSettings")
	for _, s := range settings {
		fmt.Fprintf(table, "  %s\t%s\t%s\n", s.name, s.value(), s.meaning)
	}

	fmt.Fprintln(table, "\nThresholds")
	for _, t := range tune.Settings() {
		bounds := t.Least + " to " + t.Most
		if t.Shared {
			bounds += "; the same for all processes"
		}
		fmt.Fprintf(table, "  %s\t%s\t%s\n", t.Variable, t.Value, bounds)
	}
	return errors.Join(err, tune.Err(), table.Flush())
}

func describe(info netmod.Info, err error) string {
	if err != nil {
		return "unusable: " + err.Error()
	}
	text := info.Provider
	if info.Device != "" {
		text += " on " + info.Device
	}
	if info.RDMA {
		text += ", with RDMA"
	}
	if info.Version != "" {
		text += " (library " + info.Version + ")"
	}
	return text
}

func reportNetmod(table io.Writer) error {
	choice, err := drivers.Choose(os.Getenv("METHANE_NETMOD"), 1)
	if err != nil {
		return err
	}
	fmt.Fprintf(table, "  netmod\t%s, because %s\n", choice.Driver.Name, choice.Reason)
	fmt.Fprintf(table, "  provider\t%s\n", describe(choice.Info, nil))
	if choice.Warning != "" {
		fmt.Fprintf(table, "  warning\t%s\n", choice.Warning)
	}
	return nil
}

func reportAddresses(table io.Writer) error {
	addresses, err := control.Advertised()
	if err != nil {
		return err
	}
	text := strings.Trim(fmt.Sprint(addresses), "[]")
	switch {
	case len(addresses) == 0:
		text = "none: other hosts cannot reach this one"
	case os.Getenv("METHANE_IFACE") != "":
		text += ", because METHANE_IFACE names its interface"
	case len(addresses) > 1:
		text += "; each peer uses the first that answers"
	}
	fmt.Fprintf(table, "  address\t%s\n", text)
	return nil
}
