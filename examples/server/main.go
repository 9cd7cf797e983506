// Server counts words for clients that are separate jobs, and come and go as they please.
// They find it by name. It needs no launcher, and outlives a client that is killed.
//
//	server serve [-clients N] &
//	server count to be or not to be
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"sync"
	"time"

	"go.uber.org/zap"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/obj"
)

func main() {
	flags := flag.NewFlagSet("server serve|count", flag.ExitOnError)
	name := flags.String("name", "word-count", "the name that the server publishes")
	clients := flags.Int("clients", -1, "serve: stop after this many clients, instead of at an interrupt")
	patience := flags.Duration("wait", 30*time.Second, "count: how long to wait for the server")
	if len(os.Args) < 2 || os.Args[1] != "serve" && os.Args[1] != "count" {
		flags.Usage()
		os.Exit(2)
	}
	_ = flags.Parse(os.Args[2:]) // which exits on an error
	mpi.Main(func(ctx context.Context, world *mpi.Comm) error {
		self := world.Session().Self()
		if os.Args[1] == "serve" {
			ctx, stop := signal.NotifyContext(ctx, os.Interrupt)
			defer stop()
			return serve(ctx, self, *name, *clients)
		}
		ctx, cancel := context.WithTimeout(ctx, *patience)
		defer cancel()
		return count(ctx, self, *name, flags.Args())
	})
}

// A tally is how often all the clients together have sent each word.
type tally struct {
	mu     sync.Mutex
	counts map[string]int
}

// add returns the new counts of the given words.
func (t *tally) add(words []string) map[string]int {
	t.mu.Lock()
	defer t.mu.Unlock()
	counts := map[string]int{}
	for _, word := range words {
		t.counts[word]++
		counts[word] = t.counts[word]
	}
	return counts
}

// serve gives each client a goroutine, so that a slow one holds up no other.
func serve(ctx context.Context, self *mpi.Comm, name string, clients int) error {
	listener, err := self.Listen(ctx, 0)
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := self.Session().Publish(ctx, name, listener.Port()); err != nil {
		return err
	}

	words := tally{counts: map[string]int{}}
	var talks sync.WaitGroup
	defer talks.Wait()
	for ; clients != 0; clients-- {
		client, err := listener.Accept(ctx)
		if errors.Is(err, context.Canceled) {
			break
		} else if err != nil {
			return err
		}
		talks.Go(func() {
			if err := errors.Join(answer(ctx, client, &words), client.Disconnect(ctx)); err != nil {
				self.Logger().Warn("lost a client", zap.Error(err))
			}
		})
	}
	return nil
}

func answer(ctx context.Context, client *mpi.Comm, words *tally) error {
	sent, _, err := obj.Recv[[]string](ctx, client, 0, 0)
	if err != nil {
		return err
	}
	return obj.Send(ctx, client, words.add(sent), 0, 0)
}

func count(ctx context.Context, self *mpi.Comm, name string, words []string) error {
	port, err := self.Session().Lookup(ctx, name)
	if err != nil {
		return err
	}
	server, err := self.Connect(ctx, 0, port)
	if err != nil {
		return err
	}
	if err := obj.Send(ctx, server, words, 0, 0); err != nil {
		return err
	}
	counts, _, err := obj.Recv[map[string]int](ctx, server, 0, 0)
	if err != nil {
		return err
	}
	fmt.Println(counts)
	return server.Disconnect(ctx)
}
