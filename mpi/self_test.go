package mpi_test

import (
	"fmt"
	"testing"

	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

// Each way of looking at two receives and their two sends, once. It reports whether all have ended.
var singleLooks = map[string]func(testing.TB, []mpi.Request) bool{
	"Test": func(_ testing.TB, reqs []mpi.Request) bool {
		_, done, err := reqs[1].Test()
		return done && err == nil
	},
	"TestAll": func(_ testing.TB, reqs []mpi.Request) bool {
		done, err := mpi.TestAll(reqs, nil)
		return done && err == nil
	},
	"TestSome": func(_ testing.TB, reqs []mpi.Request) bool { return len(mpi.TestSome(reqs, nil)) == len(reqs) },
	"WaitSome": func(t testing.TB, reqs []mpi.Request) bool {
		some, err := mpi.WaitSome(t.Context(), reqs, nil)
		return len(some) == len(reqs) && err == nil
	},
	"Cancel": func(_ testing.TB, reqs []mpi.Request) bool { return !reqs[1].Cancel() },
	"Done": func(_ testing.TB, reqs []mpi.Request) bool {
		select {
		case <-reqs[1].Done():
			return true
		default:
			return false
		}
	},
}

func TestMessageToOneselfHasArrivedAtTheFirstLook(t *testing.T) {
	sends := map[string]func(*mpi.Comm, mpi.View, int, mpi.Tag) mpi.Request{
		"Isend": (*mpi.Comm).IsendView, "Issend": (*mpi.Comm).IssendView,
	}
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		for _, n := range []int{1, 4000, 100_000} {
			for stride := 1; stride <= 2; stride++ {
				for mode, send := range sends {
					for look, allEnded := range singleLooks {
						name := fmt.Sprintf("%s after %s of %d with stride %d", look, mode, n, stride)
						out, in := make([]int, n*stride), make([]int, 2*n)
						out[(n-1)*stride] = 7
						reqs := []mpi.Request{
							mpi.Irecv(c, in[:n], 0, 0), mpi.Irecv(c, in[n:], 0, 1),
							send(c, mpi.Strided(out, n, 1, stride), 0, 0), send(c, mpi.Strided(out, n, 1, stride), 0, 1),
						}
						if !allEnded(t, reqs) {
							t.Errorf("%s: a message is still on its way", name)
						}
						noError(t, mpi.WaitAll(t.Context(), reqs, nil))
						if in[n-1] != 7 || in[2*n-1] != 7 {
							t.Errorf("%s: got %d and %d", name, in[n-1], in[2*n-1])
						}
					}
				}
			}
		}
	})
}

func TestOneProbeFindsTheLastOfManyMessagesToOneself(t *testing.T) {
	const messages = 200 // more than fit in the link at once, and in the credit
	mpitest.Run(t, 1, func(t testing.TB, c *mpi.Comm) {
		data, reqs := make([]byte, 16<<10), make([]mpi.Request, messages)
		for i := range reqs {
			reqs[i] = mpi.Isend(c, data, 0, mpi.Tag(i))
		}
		if _, found, err := c.TryProbe(0, messages-1); !found || err != nil {
			t.Errorf("TryProbe: %v, %v", found, err)
		}
		for i := range reqs {
			noError(t, second(mpi.Recv(t.Context(), c, make([]byte, len(data)), 0, mpi.Tag(i))))
		}
		noError(t, mpi.WaitAll(t.Context(), reqs, nil))
	})
}
