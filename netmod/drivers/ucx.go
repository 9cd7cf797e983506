//go:build cgo

package drivers

import "github.com/methane/methane/netmod/ucx"

var ucxDriver = &ucx.Driver
