// Package ch4 is the device: it moves untyped buffers between processes, by MPI's
// rules, over any transport.
//
// A message goes from send.go, through a [netmod.Link], into packet.go on the
// other side, meets its receive in match.go, and is stored by recv.go. The
// goroutine that waits for it (wait.go) is the one that polls; when nobody waits,
// background.go does. On shared memory, a receive first tries to take its message
// with no poll and no matching (shortcut.go). A link comes up on first use
// (connect.go) and ends with a goodbye (goodbye.go) or a death (failure.go).
//
// # Locking
//
// One mutex guards a [Device] and everything that it reaches, transports included.
// Exported functions take it; unexported ones expect it held unless they say
// otherwise. The only other lock, for opening a netmod, is taken first.
package ch4
