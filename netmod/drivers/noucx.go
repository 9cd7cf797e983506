//go:build !cgo

package drivers

import "github.com/methane/methane/netmod"

var ucxDriver *netmod.Driver
