// Package drivers knows the network modules of this build, and chooses among them.
package drivers

import (
	"fmt"
	"os"
	"slices"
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

// These are set by the files that only some builds contain.
var ofiDriver, ucxDriver *netmod.Driver

// Modules returns them all, in order of preference.
func Modules() []Module {
	return []Module{
		{"ofi", ofiDriver, "cgo, and no noofi tag", "FI_PROVIDER"},
		{"ucx", ucxDriver, "cgo", "UCX_TLS"},
		{"tcp", &tcp.Driver, "", ""},
	}
}

// A Choice is a driver that works here, and why it was chosen.
type Choice struct {
	Driver  netmod.Driver
	Info    netmod.Info
	Reason  string // completes "chosen because ..."
	Warning string // what the user would expect in its place, and why that cannot be had
}

// Asked reports whether name, or a setting of a fabric library, asks for a netmod.
// It loads nothing.
func Asked(name string) bool { return name != "" || slices.ContainsFunc(Modules(), Module.asked) }

func (m Module) asked() bool { return os.Getenv(m.setting) != "" }

// Choose returns the netmod called name, or if name is empty, the best one here for so many
// peers. Unless it is asked to, it loads a library only on a host that has an RDMA device.
func Choose(name string, peers int) (Choice, error) {
	return choose(name, peers, Modules(), rdmaDevices)
}

func choose(name string, peers int, modules []Module, devices func() []string) (Choice, error) {
	switch {
	case name != "":
		return byName(name, modules)
	case Asked(""):
		return bySetting(modules)
	}
	return byDevice(strings.Join(devices(), ", "), peers, modules)
}

func byName(name string, modules []Module) (Choice, error) {
	var built []string
	for _, m := range modules {
		if m.Name == name {
			return m.probe("it was asked for by name")
		}
		if m.Driver != nil {
			built = append(built, m.Name)
		}
	}
	return Choice{}, fault.Transport.Errorf("there is no netmod %q; METHANE_NETMOD can be %s",
		name, strings.Join(built, ", "))
}

// bySetting takes the first module that works of those whose settings are set.
func bySetting(modules []Module) (Choice, error) {
	var problems []string
	for _, m := range modules {
		if !m.asked() {
			continue
		}
		choice, err := m.probe(m.setting + " is set")
		if err == nil {
			return choice.despite(problems), nil
		}
		problem := fmt.Sprintf("%s=%q cannot be served: %s", m.setting, os.Getenv(m.setting), detail(err))
		problems = append(problems, problem)
	}
	return Choice{}, fault.Transport.Errorf("%s", strings.Join(problems, "; "))
}

// byDevice takes the first module that works on the RDMA devices, or else the last, which is tcp.
func byDevice(devices string, peers int, modules []Module) (Choice, error) {
	fabrics, tcp := modules[:len(modules)-1], modules[len(modules)-1]
	if devices == "" {
		return tcp.probe("this host has no RDMA device")
	}
	var problems, failures []string // the second has only those of modules that serve the devices
	for _, m := range fabrics {
		choice, err := m.probe("it serves " + devices)
		switch {
		case err != nil:
		case !choice.Info.RDMA:
			err = fmt.Errorf("%s has only %s", m.Name, choice.Info.Provider)
		default:
			err = choice.try(peers)
		}
		if err == nil {
			return choice.despite(failures), nil
		}
		problems = append(problems, detail(err))
		if choice.Info.RDMA {
			failures = append(failures, detail(err))
		}
	}
	choice, err := tcp.probe("no other netmod can use " + devices)
	return choice.despite(problems), err
}

// probe returns the module as a choice. With an error, that has what is known so far.
func (m Module) probe(reason string) (Choice, error) {
	if m.Driver == nil {
		return Choice{}, fault.Transport.Errorf("%s needs a build with %s", m.Name, m.Needs)
	}
	info, err := m.Driver.Probe()
	choice := Choice{Driver: *m.Driver, Info: info, Reason: reason}
	if err == nil {
		err = choice.checkLockedMemory(1)
	}
	return choice, err
}

// detail is an error's text without its class, which a list of them need not repeat.
func detail(err error) string {
	return strings.TrimPrefix(err.Error(), fault.Transport.Error()+": ")
}

func (c Choice) despite(problems []string) Choice {
	if len(problems) > 0 {
		c.Warning = fmt.Sprintf("using netmod %s, because %s: %s",
			c.Driver.Name, c.Reason, strings.Join(problems, "; "))
	}
	return c
}

// rdmaDevices asks the kernel, which spares hosts without any the loading of a library.
func rdmaDevices() (names []string) {
	for _, device := range rdma.Devices() {
		names = append(names, device.Name)
	}
	return names
}
