// Package mem holds what is unsafe about memory: reinterpreting it, ordering accesses to it
// between processes, and all that rests on the internals of the Go runtime.
package mem
