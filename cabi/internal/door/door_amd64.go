package door

func serve(d *door)

// pass is called by serve, and reports whether the door is still open.
func pass(d *door) bool { //nolint:unused // by assembly
	if d.frame == nil {
		return false
	}
	d.result = d.frame.Call()
	return true
}
