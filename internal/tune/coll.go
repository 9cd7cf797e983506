package tune

import "time"

// MismatchProbeDelay is how long a collective waits for a peer before it asks whether that peer
// has called a different one. Ranks are often late by less, and a probe costs a connection.
var MismatchProbeDelay = local("COLL_MISMATCH_PROBE_DELAY", time.Second, 0, time.Hour)
