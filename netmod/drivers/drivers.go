// Package drivers knows the network modules of this build, and chooses among them.
package drivers

import (
	"fmt"
	"os"
	"strings"

	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/internal/rdma"
	"github.com/methane/methane/netmod/tcp"
)

// A Module is a netmod that a build may contain.
type Module struct {
	Name    string
	Driver  *netmod.Driver // nil if this build does not
	Needs   string         // what a build must have to contain it
	setting string         // the library's own variable; setting it asks for the module
}

// Modules returns them all, in order of preference.
func Modules() []Module {
	return []Module{
		{"ofi", ofiDriver, "cgo, and no noofi tag", "FI_PROVIDER"},
		{"ucx", ucxDriver, "cgo", "UCX_TLS"},
		{"tcp", &tcp.Driver, "", ""},
	}
}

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
	return choose(name, Modules(), rdmaDevices)
}

func choose(name string, modules []Module, devices func() []string) (Choice, error) {
	if wanted, reason := request(name); wanted != "" {
		driver, err := find(wanted, reason, modules)
		return Choice{Driver: driver, Asked: true, Reason: reason}, err
	}
	reason := "this host has no RDMA device"
	if found := strings.Join(devices(), ", "); found != "" {
		for _, m := range modules {
			if m.Driver == nil {
				continue
			}
			if info, err := m.Driver.Probe(); err == nil && info.RDMA {
				return Choice{Driver: *m.Driver, Reason: "its " + info.Provider + " serves " + found}, nil
			}
		}
		reason = "no other netmod of this build serves " + found
	}
	driver, err := find("tcp", reason, modules)
	return Choice{Driver: driver, Reason: reason}, err
}

// request returns the netmod that the user asked for, if any, and how they did.
func request(name string) (wanted, reason string) {
	if name != "" {
		return name, "it was asked for by name"
	}
	for _, m := range Modules() {
		if os.Getenv(m.setting) != "" {
			return m.Name, m.setting + " is set"
		}
	}
	return "", ""
}

func find(name, reason string, modules []Module) (netmod.Driver, error) {
	var built []string
	problem := fmt.Sprintf("there is no netmod %q", name)
	for _, m := range modules {
		switch {
		case m.Name == name && m.Driver != nil:
			return *m.Driver, nil
		case m.Name == name:
			problem = fmt.Sprintf("netmod %s is wanted because %s, but it needs a build with %s", name, reason, m.Needs)
		case m.Driver != nil:
			built = append(built, m.Name)
		}
	}
	return netmod.Driver{}, fault.Transport.Errorf("%s; METHANE_NETMOD can be %s", problem, strings.Join(built, ", "))
}

// rdmaDevices asks the kernel, which spares hosts without any the loading of a library.
func rdmaDevices() (names []string) {
	for _, device := range rdma.Devices() {
		names = append(names, device.Name)
	}
	return names
}
