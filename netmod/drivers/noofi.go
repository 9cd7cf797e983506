//go:build !cgo || noofi

package drivers

import "github.com/methane/methane/netmod"

var ofiDriver *netmod.Driver
