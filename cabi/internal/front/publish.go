package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/internal/pmi"
)

// Publish sets up the answers that C gives to local queries, and keeps them current.
//
// They come from the queries' Go functions, whose errors are dropped here: C leaves to Go
// every call that would have one.
func Publish() {
	var b published.Build
	b.Version, b.Subversion, _ = getVersion()
	b.ABIMajor, b.ABIMinor, _ = abiGetVersion()
	b.Library, _ = getLibraryVersion()
	published.Tables.Build.Store(&b)
	publishProcess()
	for class := range abi.ErrLastcode + 1 {
		if class.Standard() {
			publishCode(class)
		}
	}
	comms.Observe(publisher(&published.Tables.Comms, describeComm))
	groups.Observe(publisher(&published.Tables.Groups, describeGroup))
	datatypes.Observe(publisher(&published.Tables.Datatypes, describeDatatype))
}

// publishProcess follows each change in the lifecycle, under its lock.
func publishProcess() {
	phase := worldPhase.Load()
	p := published.Process{Initialized: number(phase != beforeInit), Finalized: number(phase == afterFinalize), Rank: -1, Launcher: -1}
	p.ThreadLevel, _ = queryThread()
	p.Host, _ = getProcessorName()
	if phase == running {
		p.MainThread = mainThread
	}
	if r := current.Load(); r != nil {
		p.Rank = r.Job.Rank()
		p.Launcher, p.AbortRequest = pmi.WideAbortRequest(r.Job)
	}
	published.Tables.Process.Store(&p)
}

// publishCode follows each change in what is known of an error code, under the lock of codes.
func publishCode(code abi.Class) {
	if description, err := describeCode(code); err == nil {
		published.Tables.Errors.Set(int(code), description)
	} else {
		published.Tables.Errors.Delete(int(code))
	}
}

func publisher[Object, Record any](table *published.Table[Record], describe func(*Object) Record) func(abi.Handle, *Object) {
	return func(h abi.Handle, object *Object) {
		if object == nil {
			table.Delete(int(h))
		} else {
			table.Set(int(h), describe(object))
		}
	}
}

func describeComm(c *comm) published.Comm {
	d := describeShape(c)
	d.Name = c.givenName()
	return d
}

func describeShape(c *comm) (d published.Comm) {
	if c.shape != nil {
		return *c.shape
	}
	d.Rank, _ = commRank(c)
	d.Size, _ = commSize(c)
	if c.IsInter() {
		d.Inter = 1
		d.RemoteSize, _ = commRemoteSize(c)
	}
	return d
}

func describeGroup(g *group) (d published.Group) {
	d.Rank, _ = groupRank(g)
	d.Size, _ = groupSize(g)
	return d
}

func describeDatatype(t *mpiType) (d published.Datatype) {
	d.Size, _ = typeSize(t)
	d.LowerBound, d.Extent, _ = typeGetExtent(t)
	return d
}
