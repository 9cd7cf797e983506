//go:build !linux

package mem

import "time"

// A RawSleeper is a plain sleep here.
type RawSleeper struct{}

// Sleep sleeps for the given time.
func (*RawSleeper) Sleep(limit time.Duration) { time.Sleep(limit) }

// Wake does nothing.
func (*RawSleeper) Wake() {}
