//go:build cgo && !noofi

package drivers

import "github.com/methane/methane/netmod/ofi"

var ofiDriver = &ofi.Driver
