package tune

import "time"

// SpinTime is how long a waiter polls in vain before it sleeps. It outlasts the time that it
// takes to wake a sleeping peer, or two ranks could fall into waking each other for every message.
var SpinTime = local("SPIN_TIME", 400*time.Microsecond, 0, time.Hour)
