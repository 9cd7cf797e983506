package coll

import (
	"context"
	"strings"

	"github.com/methane/methane/internal/trace"
)

// traced describes a collective for mpiexec's trace. Its messages are not recorded.
func (c *Comm) traced(name string, bytes int) trace.Call {
	return trace.Call{Name: strings.ToUpper(name[:1]) + name[1:], Comm: c.Name(), Peer: trace.None, Tag: trace.None, Bytes: bytes}
}

// sourceBytes returns what this rank puts into a collective.
func (a *Args) sourceBytes() int {
	bytes := a.Src.Size
	for _, b := range a.Srcs {
		bytes += b.Size
	}
	return bytes
}

func (c *Comm) recordDo(ctx context.Context, a *Args) error {
	span := trace.Begin(ctx, c.traced(a.Kind.String(), a.sourceBytes()))
	defer span.End()
	return c.Do(span, a)
}

func (c *Comm) recordBegin(a *Args) { trace.Mark(c.traced("i"+a.Kind.String(), a.sourceBytes())) }
