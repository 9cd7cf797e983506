package testkit

import (
	"errors"
	"testing"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/pmi"
)

// Untyped calls f on each of n ranks in this process, with a world as a front end sees it.
func Untyped(t testing.TB, n int, f func(world *coll.Comm) error) {
	t.Helper()
	ctx := Context(t)
	Each(t, pmi.Local(n), func(_ int, job pmi.Job) error {
		s, err := session.Open(session.WithFixture(ctx, session.Fixture{Job: job}), session.Config{})
		if err != nil {
			return err
		}
		return errors.Join(f(coll.New(s.Device.World(), false)), s.Close(ctx))
	})
}
