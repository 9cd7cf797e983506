//go:build cgo && ucx

package drivers

import (
	"github.com/methane/methane/netmod"
	"github.com/methane/methane/netmod/ucx"
)

var withUCX = []netmod.Driver{ucx.Driver}
