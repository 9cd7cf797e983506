//go:build !race

package spin

// Edge does nothing without the race detector.
func Edge() {}
