// Package ch4 is the device: it moves untyped buffers between processes, by MPI's rules, over any
// transport. It has the communicators, the requests, and the eager and rendezvous protocols. The
// packages below it each own one kind of state:
//
//	match      the posted receives and the unexpected messages
//	credit     how much eager data each peer may send
//	progress   the lock, who polls, and who sleeps
//	conn       connecting, the goodbye, and failure
//
// # The path of a message
//
// A send starts in send.go, and peer.go puts its packet on a [netmod.Link]. On the other side, a poll
// of the transport hands the packet to packet.go, and recv.go matches it. Eager data is copied there
// and then. For a long message, rendezvous.go answers the RTS.
//
// These files share the device's records: the op (op.go), the communicator (comm.go) and the peer
// (peer.go). What belongs to one concern is a small type within those, declared beside its code:
//
//	rendezvous         rendezvous.go   how far an op's data has moved
//	store, prefetches  unexpected.go   the messages that wait for a receive
//	queries, watched   failure.go      which senders can still send, and how long an op has waited
//	regions            shared.go       the files and mappings of a communicator's shared memory
//
// # How a blocked receive is woken
//
// Recv posts an op, hangs a [progress.Waiter] on it, and calls [progress.Engine.Wait] (wait.go).
// Whoever's poll delivers the message calls op.complete, which passes that waiter to
// [progress.Engine.Wake]. The poll is made by one of three:
//
//   - The receiver itself, if it is the poller. It finds its waiter ready when the poll returns.
//   - Another caller, while the receiver is parked or, as a C thread, has yielded its core.
//   - The background goroutine, once every waiter has parked. That sleeps on the transports'
//     descriptors, which the sender's doorbell or the network makes ready.
//
// The goroutine that copies the last chunk of a large message may complete the op without a poll.
// A peer's death, a revocation and a cancellation complete the op in the same way, with an error.
//
// # Who may touch a request
//
// The op behind a [Request] is touched only under the lock, but by any goroutine: its starter, its
// waiter, whoever polls, and the goroutines that report failures. Only one caller at a time may wait
// for it or test it. Collecting the result recycles the op, and makes every copy of the Request stale.
// The program has the buffer back when it collects the result. request.go has the details.
//
// # Locking
//
// The engine's lock guards a [Device] and everything that it reaches, transports included. Exported
// functions take it, and unexported ones expect it held unless they say otherwise. Waiting releases it.
//
// It is the innermost lock. Those of package core, and conn's for dialing and for opening a netmod,
// are taken before it, and nothing that runs under it may take them or call the device. A [Hook] and
// the provider of [Comm.IrecvAny] run under it. The handler of [Request.Then] does not.
//
// A poll copies at most a few packets for each link. Long copies and the unmapping of shared memory go
// through [progress.Engine.Defer], the checksums of [Request.Guard] release the lock, and control sockets
// have their own goroutines. Two steps under the lock can be slow: making a netmod's link, once for each
// peer, and waiting for a garbage collection during a flood (storage.go).
package ch4
