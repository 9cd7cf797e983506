//go:build cgo && !noofi

package drivers

import "github.com/methane/methane/netmod/ofi"

func init() { ofiDriver = &ofi.Driver }
