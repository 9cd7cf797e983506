//go:build cgo

package drivers

import "github.com/methane/methane/netmod/ucx"

func init() { ucxDriver = &ucx.Driver }
