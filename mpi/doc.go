// Package mpi is the Message Passing Interface for Go programs.
//
//	func main() {
//		mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
//			sum, err := mpi.AllreduceValue(ctx, world, world.Rank(), mpi.Sum)
//			fmt.Println(world.Rank(), "of", world.Size(), "sees", sum)
//			return err
//		})
//	}
//
// Start it with "mpiexec -n 4 ./prog", or bare for a world of one.
//
// # Buffers
//
// A buffer is a slice of any type without pointers; structs need no registration.
// Package obj sends other values. When a blocking call returns, with or without an
// error, the runtime has finished with its buffers. A nonblocking call owns them until
// its [Request] has been waited for.
//
// A message must be received as the type that it was sent as, except that byte
// matches anything, and integers match by size and sign.
//
// # Goroutines and contexts
//
// Every call is safe from any goroutine, but a communicator runs one blocking
// collective at a time. Messages advance while the program computes.
//
// A context that ends while a call has had no effect, as in a receive that nothing has
// matched, just ends the call. One that ends in the middle of a send, of a stalled
// transfer or of a collective also revokes the communicator, since the other side
// would wait for ever: see [Comm.Revoke].
//
// # Errors
//
// An operation fails with an [*OpError], which wraps a [Class], a context's error, or both.
package mpi
