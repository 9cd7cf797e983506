// Package drivers knows the network modules of this build, and chooses among them.
package drivers

import (
	"os"
	"slices"
	"strings"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/internal/rdma"
	"github.com/methane/methane/netmod/tcp"
)

// A module is a netmod that a build may contain.
type module struct {
	name    string
	setting string // the library's own variable; setting it asks for the module
	needs   string // what a build must have to contain it
}

// modules is in order of preference.
var modules = []module{
	{"ofi", "FI_PROVIDER", "cgo, and no noofi tag"},
	{"ucx", "UCX_TLS", "cgo and -tags ucx"},
	{"tcp", "", ""},
}

// Built returns the drivers that this build contains, in order of preference.
func Built() []netmod.Driver { return slices.Clone(built) }

var built = slices.Concat(withOFI, withUCX, []netmod.Driver{tcp.Driver})

// A Choice is a driver, and why it was chosen.
type Choice struct {
	Driver netmod.Driver
	Asked  bool   // the user named this netmod or one of its providers
	Reason string // completes "chosen because ..."
}

// Asked reports whether name, or a setting of a fabric library, asks for a netmod.
// It loads nothing.
func Asked(name string) bool {
	wanted, _ := request(name)
	return wanted != ""
}

// Select is [Choose] without the reason.
func Select(name string) (driver netmod.Driver, asked bool, err error) {
	choice, err := Choose(name)
	return choice.Driver, choice.Asked, err
}

// Choose returns the netmod called name, or the best one here if name is empty.
// It loads a library only to learn whether that serves this host's RDMA devices.
func Choose(name string) (Choice, error) {
	return choose(name, built, rdmaDevices)
}

func choose(name string, drivers []netmod.Driver, devices func() []string) (Choice, error) {
	if wanted, reason := request(name); wanted != "" {
		driver, err := find(wanted, reason, drivers)
		return Choice{Driver: driver, Asked: true, Reason: reason}, err
	}
	reason := "this host has no RDMA device"
	if found := strings.Join(devices(), ", "); found != "" {
		for _, driver := range drivers {
			if info, err := driver.Probe(); err == nil && info.RDMA {
				return Choice{Driver: driver, Reason: "its " + info.Provider + " serves " + found}, nil
			}
		}
		reason = "no other netmod of this build serves " + found
	}
	driver, err := find("tcp", reason, drivers)
	return Choice{Driver: driver, Reason: reason}, err
}

// request returns the netmod that the user asked for, if any, and how they did.
func request(name string) (wanted, reason string) {
	if name != "" {
		return name, "it was asked for by name"
	}
	for _, m := range modules {
		if os.Getenv(m.setting) != "" {
			return m.name, m.setting + " is set"
		}
	}
	return "", ""
}

func find(name, reason string, drivers []netmod.Driver) (netmod.Driver, error) {
	var names []string
	for _, driver := range drivers {
		if driver.Name == name {
			return driver, nil
		}
		names = append(names, driver.Name)
	}
	others := "METHANE_NETMOD can be " + strings.Join(names, ", ")
	for _, m := range modules {
		if m.name == name {
			return netmod.Driver{}, fault.Transport.Errorf(
				"netmod %s is wanted because %s, but it needs a build with %s; %s", name, reason, m.needs, others)
		}
	}
	return netmod.Driver{}, fault.Transport.Errorf("there is no netmod %q; %s", name, others)
}

// rdmaDevices asks the kernel, which spares hosts without any the loading of a library.
func rdmaDevices() (names []string) {
	for _, device := range rdma.Devices() {
		names = append(names, device.Name)
	}
	return names
}
