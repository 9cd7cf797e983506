//go:build !linux

package clofork

// Set does nothing where there is no C library, since a Go program cannot fork.
func Set(int) {}
