// Package ch4 is the device: it moves untyped buffers between processes, by MPI's rules, over any
// transport. One message passes through these files:
//
//	send.go         chooses the fast path, eager or rendezvous
//	peer.go         puts the packet on a [netmod.Link], or in that peer's backlog
//	packet.go       the wire format; takes the packet on the other side, during a poll
//	recv.go         matches it (package match), and stores it in the receive's buffer
//	unexpected.go   or keeps it until there is one, within its credit (package credit)
//	rendezvous.go   moves the data of a long message
//
// Each side's operation is an op (op.go), which a program holds as a [Request] (request.go). The
// goroutine that waits for it is the one that polls (wait.go, package progress). A link comes up on
// first use and ends with a goodbye or a death (connect.go, package conn), which fails the
// operations that depend on it (failure.go).
//
// # Locking
//
// The progress engine's lock guards a [Device] and everything that it reaches, transports included.
// Exported functions take it, except for the callbacks of transports and of packages conn and
// progress. Unexported ones expect it held, unless they say otherwise.
package ch4
