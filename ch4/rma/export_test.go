package rma

// Misjudge makes this rank wrong about the size of another's part.
func (w *Window) Misjudge(rank, size int) { w.targets[rank].size = size }
