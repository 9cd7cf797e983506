package rma

// Misjudge makes this rank wrong about the size of another's part.
func (w *Window) Misjudge(rank, size int) { w.targets[rank].size = size }

// Stall keeps this rank from serving others, until resume is called.
func (w *Window) Stall() (resume func()) {
	w.server.mu.Lock()
	return w.server.mu.Unlock
}

// Holders returns how many ranks have locked this one.
func (w *Window) Holders() int {
	w.server.mu.Lock()
	defer w.server.mu.Unlock()
	return len(w.server.holders)
}
