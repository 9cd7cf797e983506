package cabi

// #include "output.h"
import "C"

func (host) FlushBefore(signal int) { C.methane_flush_before(C.int(signal)) }
