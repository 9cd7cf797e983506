//go:build !race

package mem

// Edge does nothing without the race detector.
func Edge() {}
