//go:build !amd64

package op

import "github.com/methane/methane/datatype"

// vectorFor returns nil: this architecture has no vector kernels.
func vectorFor(Code, datatype.Kind) vectorKernel { return nil }
