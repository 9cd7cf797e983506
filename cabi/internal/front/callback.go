package front

import (
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/published"
	"github.com/methane/methane/ch4"
)

// Below MPI_THREAD_MULTIPLE, the program's callbacks run on its own thread, inside its MPI
// calls. Most belong to one call, and simply run there. But a nonblocking reduction advances on
// a goroutine, which has to defer the program's function to whichever call comes next. Other
// ranks may need the result before they do what that call waits for.
//
// So while such a reduction is under way, a call that may block runs on a worker goroutine,
// and the program's thread runs callbacks until that returns. Then no wait in the runtime,
// be it for a message, a file lock or a port, needs to know about callbacks.
//
//	reduction's goroutine  -- deferred.callbacks -->  the program's thread
//	worker  -- the call's own callbacks, such as an attribute's -->  the same

// A waitKind says whether an MPI function can wait. Each has one in gen/functions.txt.
type waitKind uint8

const (
	blocking waitKind = iota
	polling           // it returns at once, and runs the callbacks that are due
	local             // it runs none, as it may be called by one, or from any thread
)

// deferred holds the reductions that need the program's thread. While it has none,
// published.Tables.CallbacksDue is false.
var deferred = struct {
	callbacks callbackQueue

	mu       sync.Mutex
	underWay map[ch4.Request]struct{} // or ended, and not yet seen to be
}{callbacks: make(callbackQueue, 64), underWay: map[ch4.Request]struct{}{}}

// deferCallbacksUntil has the program's calls run deferred callbacks until a request has ended.
func deferCallbacksUntil(r ch4.Request) {
	deferred.mu.Lock()
	defer deferred.mu.Unlock()
	deferred.underWay[r] = struct{}{}
	published.Tables.CallbacksDue.Store(true)
}

func anyDeferredUnderWay() bool {
	deferred.mu.Lock()
	defer deferred.mu.Unlock()
	for r := range deferred.underWay {
		if !r.Ended() {
			return true
		}
		delete(deferred.underWay, r)
	}
	published.Tables.CallbacksDue.Store(false)
	return false
}

// mayRunCallbacks is false for a thread that may call MPI only because it has a session.
func mayRunCallbacks() bool {
	return requests.Serial || threadLevel == abi.ThreadSerialized || abi.C.Thread() == mainThread
}

// callWithCallbacks is Call while there may be deferred callbacks.
func (f *Frame) callWithCallbacks() int32 {
	kind := entries[f.entry].wait
	if kind == local || !mayRunCallbacks() || !anyDeferredUnderWay() {
		return stubs[f.entry](f)
	}
	deferred.callbacks.runDue()
	if kind == polling {
		return stubs[f.entry](f)
	}
	own, result := make(callbackQueue), make(chan int32, 1)
	go func() { result <- f.callAsWorker(own) }()
	for {
		select {
		case run := <-deferred.callbacks:
			run()
		case run := <-own:
			run()
		case code := <-result:
			return code
		}
	}
}

// workers holds, for the thread of each worker, the callbackQueue of the thread that it works for.
var (
	workers     sync.Map
	workerCount atomic.Int32
)

func (f *Frame) callAsWorker(caller callbackQueue) int32 {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	thread := abi.C.Thread()
	workers.Store(thread, caller)
	defer workers.Delete(thread)
	workerCount.Add(1)
	defer workerCount.Add(-1)
	return stubs[f.entry](f)
}

// callerQueue returns the way to the thread that made the current call, or nil if this is it.
func callerQueue() callbackQueue {
	if workerCount.Load() == 0 {
		return nil
	}
	found, _ := workers.Load(abi.C.Thread())
	queue, _ := found.(callbackQueue)
	return queue
}

// callBack calls a function of the program's, unless that is null or one of the standard's
// constants. It runs on the thread that made the current call.
func callBack(function abi.Address, args ...any) (code abi.Class) {
	if function.Special() {
		return abi.Success
	}
	run := func() { code = abi.C.CallBack(function, args...) }
	if queue := callerQueue(); queue != nil {
		queue.call(run)
	} else {
		run()
	}
	return code
}

// A callbackQueue takes callbacks to a thread of the program's.
type callbackQueue chan func()

// call returns when the program's thread has run f.
func (q callbackQueue) call(f func()) {
	done := make(chan struct{})
	q <- func() {
		f()
		close(done)
	}
	<-done
}

// runDue runs the callbacks that are waiting.
func (q callbackQueue) runDue() {
	for {
		select {
		case run := <-q:
			run()
		default:
			return
		}
	}
}
