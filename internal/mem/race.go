//go:build race

package mem

import "sync/atomic"

var edges atomic.Uint64

// Edge goes before a store to mapped memory and after the load that sees it. The
// race detector ignores such memory, and would otherwise miss that a message
// orders the ranks that live in one process.
func Edge() { edges.Add(1) }
