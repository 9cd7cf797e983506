package pmi

// Methane's ranks can record their calls for its mpiexec:
//
//	response_to_init record=R   asks the rank to record its calls
//	records DATA                holds records, unescaped, in the rest of the line; it has no reply

const recordsPrefix = "cmd=records "

// A Reporter is a process's way to tell mpiexec about itself.
type Reporter struct {
	// Recording is [Layout.Recording].
	Recording string
	conn      *conn
}

// NewReporter returns nil unless the job runs under Methane's mpiexec. From the next
// barrier on, inspect answers that launcher's [Server.Inspect], with an [explain.State] in JSON.
func NewReporter(job Job, inspect func() string) *Reporter {
	c := clientOf(job, mpiexec)
	if c == nil {
		return nil
	}
	c.inspect.Store(&inspect)
	return &Reporter{c.recording, c.conn}
}

// Record sends one line of records. It blocks while the launcher is behind.
func (r *Reporter) Record(data string) { r.conn.tell(recordsPrefix + data) }
