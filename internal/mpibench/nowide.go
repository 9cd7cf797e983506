//go:build !wide

package mpibench

// The wide rows need packages that every process would then take longer to start with, and
// other rows time that start.
func (*bench) wideRows() map[string]row { return nil }
