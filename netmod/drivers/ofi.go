//go:build cgo && !noofi

package drivers

import (
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/ofi"
)

var withOFI = []netmod.Driver{ofi.Driver}
