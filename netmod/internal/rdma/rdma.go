// Package rdma lists this host's RDMA devices, without loading any library.
package rdma

import (
	"os"
	"path/filepath"
	"strings"
)

// A Device is a network adapter that can do RDMA.
type Device struct {
	Name     string
	Ports    []string // as in "mlx5_0:1"; only verbs devices have any
	Software bool     // emulated by the kernel, as Soft-RoCE is
}

// Devices returns what the kernel knows of.
func Devices() (devices []Device) {
	for _, path := range append(entries("/sys/class/infiniband"), entries("/sys/class/cxi")...) {
		target, _ := os.Readlink(path) // not being a link, it is no virtual device
		device := Device{Name: filepath.Base(path), Software: strings.Contains(target, "/virtual/")}
		for _, port := range entries(path + "/ports") {
			device.Ports = append(device.Ports, device.Name+":"+filepath.Base(port))
		}
		devices = append(devices, device)
	}
	return devices
}

func entries(dir string) []string {
	paths, _ := filepath.Glob(dir + "/*") // fails only for a malformed pattern
	return paths
}
