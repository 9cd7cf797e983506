//go:build !linux

package mem

import "time"

// A Seat is a plain sleep here.
type Seat struct{}

// Sit sleeps for the given time.
func (*Seat) Sit(limit time.Duration) { time.Sleep(limit) }

// Rise does nothing.
func (*Seat) Rise() {}
