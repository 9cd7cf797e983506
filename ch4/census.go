package ch4

// A Census counts what the devices of this process hold, so that tests can see them let go.
type Census struct{ Devices, Tables, Connections, Comms, Requests int }

// TakeCensus returns the present counts.
func TakeCensus() (n Census) {
	for key := range devices.Range {
		d := key.(*Device)
		d.lock()
		n.Devices++
		tables, conns := d.conns.Count()
		n.Tables += tables
		n.Connections += conns
		for _, c := range d.comms.slots {
			if c != nil {
				n.Comms++
			}
		}
		for _, o := range d.ops.all {
			if o.state != opFree {
				n.Requests++
			}
		}
		d.unlock()
	}
	return n
}
