//go:build cgo

// Libmpi_abi is the C library, which install.mk builds as libmpi_abi.so.1. Its symbols come from package cabi.
package main

import _ "github.com/methane/methane/cabi"

func main() {}
