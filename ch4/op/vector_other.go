//go:build !amd64

package op

import "github.com/methane/methane/ch4/datatype"

// accelerate returns plain, there being no vector kernels for this architecture.
func accelerate(_ Code, _ datatype.Kind, plain kernel) kernel { return plain }
