package front

import (
	"slices"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/pt2pt"
)

// A completionMode says whether a request that has ended is collected, or only looked at
// as by MPI_Request_get_status.
type completionMode bool

const collecting, peeking completionMode = true, false

func (f completionMode) apply(r *request, h *abi.Handle, status *abi.Status) error {
	if f == collecting {
		return r.collect(h, status)
	}
	return r.peek(status)
}

// findActive returns nil for a null or inactive request.
func findActive(h abi.Handle) (*request, error) {
	r := active(h)
	if r == nil && h != abi.RequestNull && requests.Get(h) == nil {
		return nil, badHandle(h, abi.ErrRequest)
	}
	return r, nil
}

// active is findActive for a handle that has been checked.
func active(h abi.Handle) *request {
	if r := requests.Get(h); r != nil && r.active {
		return r
	}
	return nil
}

// deviceRequest is how package pt2pt finds the requests of a checked list.
func deviceRequest(h *abi.Handle) *ch4.Request {
	if r := active(*h); r != nil {
		return &r.inner
	}
	return nil
}

func wait(h *abi.Handle, status *abi.Status) error {
	r, err := findActive(*h)
	if r == nil {
		setEmpty(status)
		return err
	}
	return r.collect(h, status)
}

func testOne(f completionMode, h *abi.Handle, status *abi.Status) (bool, error) {
	r, err := findActive(*h)
	if r == nil {
		setEmpty(status)
		return true, err
	}
	return f.test(r, h, status)
}

// test is apply for a request that may not have ended.
func (f completionMode) test(r *request, h *abi.Handle, status *abi.Status) (bool, error) {
	if f == collecting {
		if result, ended, err := r.inner.Test(); ended {
			return true, r.complete(h, result, err, status)
		}
	} else if result, ended, err := r.inner.Peek(); ended {
		return true, r.describe(result, err, status)
	}
	settle(*h)
	return false, nil
}

// requestList returns a list in which every handle is valid.
func (c *call) requestList(i, n int) []abi.Handle {
	all, err := sliceAt[abi.Handle](c.address(i), n)
	c.fail(err)
	for _, h := range all {
		if requests.Get(h) == nil && h != abi.RequestNull {
			c.fail(badHandle(h, abi.ErrRequest))
			break
		}
	}
	return all
}

// A statusList fills an array of statuses. Their error fields are set only if one has an error.
type statusList struct {
	statuses []abi.Status // nil if they are ignored
	done     int
	first    error
}

func (c *call) statusList(i, n int) (p statusList) {
	if c.err == nil && !c.address(i).Special() {
		p.statuses = abi.Slice[abi.Status](c.address(i), n)
	}
	return p
}

// next returns the status that is to be filled, or nil.
func (p *statusList) next() *abi.Status {
	if p.statuses == nil {
		return nil
	}
	return &p.statuses[p.done]
}

func (p *statusList) add(f completionMode, h *abi.Handle) {
	var err error
	if r := active(*h); r != nil {
		err = f.apply(r, h, p.next())
	} else {
		setEmpty(p.next())
	}
	p.advance(err)
}

// advance moves past a status that has been filled but for its error.
func (p *statusList) advance(err error) {
	if err != nil || p.first != nil {
		p.setError(err)
	}
	p.done++
}

func (p *statusList) setError(err error) {
	status := p.next()
	if p.first == nil {
		p.first = err
		for i := 0; i < p.done && status != nil; i++ {
			p.statuses[i].Error = int32(abi.Success)
		}
	}
	if status != nil {
		status.Error = int32(classOf(err))
	}
}

// addBatch collects requests from the start of the list in one go.
// The device stays locked meanwhile, so the batch ends before a request that has more to do.
func (p *statusList) addBatch(all []abi.Handle) {
	const batch = 32
	var found [batch]*request
	var inner [batch]ch4.Request
	n := 0
	for ; n < min(len(all), batch); n++ {
		if r := active(all[n]); r != nil && r.plain() {
			found[n], inner[n] = r, r.inner
		} else if r != nil {
			break
		}
	}
	// Only its context could fail the wait.
	_ = ch4.WaitAll(forever, inner[:n], func(i int, result ch4.Status, err error) {
		r := found[i]
		if err != nil { // it may be in the list twice, and have gone
			r = active(all[i])
		}
		if r == nil {
			setEmpty(p.next())
			p.advance(nil)
			return
		}
		if r.inner.Live() {
			r.inner = ch4.Request{}
		}
		p.advance(r.complete(&all[i], result, err, p.next()))
	})
}

func (p *statusList) err() error {
	if p.first == nil {
		return nil
	}
	return inStatusError{p.first}
}

func waitall(all []abi.Handle, p statusList) error {
	for p.done < len(all) {
		if r := active(all[p.done]); r != nil && !r.plain() {
			p.add(collecting, &all[p.done])
		} else {
			p.addBatch(all[p.done:])
		}
	}
	return p.err()
}

func testAll(f completionMode, all []abi.Handle, p statusList) (bool, error) {
	if !pt2pt.TestAll(all, deviceRequest) {
		settle(all...)
		return false, nil
	}
	for i := range all {
		p.add(f, &all[i])
	}
	return true, p.err()
}

func testAny(f completionMode, all []abi.Handle, status *abi.Status) (int, bool, error) {
	i, anyActive := pt2pt.TestAny(all, deviceRequest)
	if i >= 0 {
		return i, true, f.apply(active(all[i]), &all[i], status)
	}
	if !anyActive {
		setEmpty(status)
	}
	settle(all...)
	return abi.Undefined, !anyActive, nil
}

// soleActive returns the index of a list's only active request, or -1. A wait for that
// alone can take the device's fast path.
func soleActive(all []abi.Handle) int {
	sole := -1
	for i, h := range all {
		if active(h) == nil {
			continue
		}
		if sole >= 0 {
			return -1
		}
		sole = i
	}
	return sole
}

// awaitAny returns the first request to have ended, or -1 if none is active.
func awaitAny(all []abi.Handle) int {
	i, anyActive := pt2pt.TestAny(all, deviceRequest)
	if i < 0 && anyActive {
		at := func(i int) ch4.Request {
			if r := active(all[i]); r != nil {
				return r.inner
			}
			return ch4.Request{}
		}
		i, _ = current.Load().Device.AwaitAny(forever, len(all), at) // only its context could fail it
	}
	return i
}

func waitany(all []abi.Handle, status *abi.Status) (int, error) {
	i := soleActive(all)
	if i < 0 {
		i = awaitAny(all)
	}
	if i < 0 {
		setEmpty(status)
		return abi.Undefined, nil
	}
	return i, active(all[i]).collect(&all[i], status)
}

func waitsome(all []abi.Handle, indices array, p statusList) (int, error) {
	if i := soleActive(all); i >= 0 && !indices.at.Special() {
		indices.set(0, i)
		p.add(collecting, &all[i])
		return 1, p.err()
	}
	awaitAny(all)
	return testSome(collecting, all, indices, p)
}

func testSome(f completionMode, all []abi.Handle, indices array, p statusList) (int, error) {
	if !slices.ContainsFunc(all, func(h abi.Handle) bool { return active(h) != nil }) {
		return abi.Undefined, nil
	}
	if err := checkArray(indices.at, len(all)); err != nil {
		return 0, err
	}
	pt2pt.TestSome(all, deviceRequest, func(i int) {
		indices.set(p.done, i)
		p.add(f, &all[i])
	})
	if p.done == 0 {
		settle(all...)
	}
	return p.done, p.err()
}
