//go:build !linux

package pmi

// LauncherPID returns 0, since only Linux has a use for it.
func LauncherPID(Job) int { return 0 }
