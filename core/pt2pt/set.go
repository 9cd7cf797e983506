// Package pt2pt holds the parts of MPI's point-to-point semantics that are built on the device's
// sends, receives and requests: tests of request sets, operations whose handles are gone, and
// buffered and partitioned transfers. Waiting for a set needs the progress engine, so
// [ch4.WaitAll] and [ch4.WaitAny] are the device's.
package pt2pt

import "github.com/methane/methane/ch4"

// A request set is a list of a front end's handles, with a function that finds the device's
// request behind one. That returns nil for a null or inactive handle. It may return the zero
// request for an active operation that has nothing left to wait for.
//
// These functions collect nothing, since that is the front ends' business.

// poll advances communication unless r has ended, and reports whether it has.
func poll(r *ch4.Request) bool {
	_, done, _ := r.Peek() // whoever collects r reports its error
	return done
}

func ended(r *ch4.Request) bool { return !r.Live() || r.Ended() }

func firstEnded[Handle any](set []Handle, find func(*Handle) *ch4.Request, start int) int {
	return ch4.FirstEnded(start, len(set), func(i int) *ch4.Request { return find(&set[i]) })
}

// TestAll reports whether every active request has ended.
func TestAll[Handle any](set []Handle, find func(*Handle) *ch4.Request) bool {
	for i := range set {
		if r := find(&set[i]); r != nil && !poll(r) {
			return false
		}
	}
	return true
}

// TestAny polls at most once, and returns the index of the first request that has ended, or -1.
func TestAny[Handle any](set []Handle, find func(*Handle) *ch4.Request) (index int, anyActive bool) {
	for i := range set {
		r := find(&set[i])
		if r == nil {
			continue
		}
		if poll(r) {
			return i, true
		}
		return firstEnded(set, find, i+1), true
	}
	return -1, false
}

// TestSome polls at most once, and then calls each with the index of every request that has
// ended. The poll comes first even if some have ended already, or a caller that always has one
// would never hear of the others.
func TestSome[Handle any](set []Handle, find func(*Handle) *ch4.Request, each func(index int)) {
	for i := range set {
		if r := find(&set[i]); r != nil && !ended(r) {
			poll(r)
			break
		}
	}
	for i := firstEnded(set, find, 0); i >= 0; i = firstEnded(set, find, i+1) {
		each(i)
	}
}
