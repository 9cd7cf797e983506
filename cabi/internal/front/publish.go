package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/internal/pmi"
)

// C answers local queries from the records in package published. This file keeps the one about
// the process current. Each table of handles has a publisher for those about its objects.

func init() { publishProcess() }

// publishProcess follows each change in the lifecycle, under its lock.
func publishProcess() {
	phase := worldPhase.Load()
	p := published.Process{
		Version:     abi.Version,
		Subversion:  abi.Subversion,
		ABIMajor:    abi.AbiVersion,
		ABIMinor:    abi.AbiSubversion,
		Library:     libraryVersion,
		Initialized: number(phase != beforeInit),
		Finalized:   number(phase == afterFinalize),
		ThreadLevel: queryThread(),
		Rank:        -1,
		Launcher:    -1,
	}
	p.Host, _ = getProcessorName() // without one, C leaves the query to Go
	if phase == running {
		p.MainThread = mainThread
	}
	if r := current.Load(); r != nil {
		p.Rank = r.Job.Rank()
		p.Launcher, p.AbortRequest = pmi.WideAbortRequest(r.Job)
	}
	published.Tables.Process.Store(&p)
}

func publisher[Object, Record any](
	table *published.Table[Record], describe func(*Object) Record,
) func(abi.Handle, *Object) {
	return func(h abi.Handle, object *Object) {
		if object == nil {
			table.Delete(int(h))
		} else {
			table.Set(int(h), describe(object))
		}
	}
}
