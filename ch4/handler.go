package ch4

// A service whose requests are short cannot afford to wake a goroutine for each: that takes
// tens of microseconds, where the message took one. So it leaves a handler with its request,
// and whoever is polling calls that, be it a waiting goroutine or the background one.

// Then collects the request if it has ended. Otherwise it stays live, and handler is called
// once it has, without the lock. A handler may start operations, but must not wait, test or
// probe. It may never be called if the device is closed.
func (r *Request) Then(handler func()) (status Status, done bool, err error) {
	o, err := r.open()
	if o == nil {
		return Status{}, true, err
	}
	defer o.dev.unlock()
	if o.state != opDone {
		o.extras().handler = handler
		return Status{}, false, nil
	}
	*r = Request{}
	status, err = o.collect()
	return status, true, err
}
