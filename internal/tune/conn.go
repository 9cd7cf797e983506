package tune

import "time"

// Connecting.
var (
	// StartPeers is the most ranks on its host that a rank connects to as it starts. That is all of a small
	// job, and in a large one the partners of a collective's first steps. Each takes about 0.2 ms.
	StartPeers = local("START_PEERS", 8, 0, 1<<10)
	// StartWait is how long it waits for those connections, which take a few milliseconds unless a peer
	// has died or is stopped. They are still made after that.
	StartWait = local("START_WAIT", 50*time.Millisecond, 0, time.Minute)
	// CallerGrace is how long a process waits for a call that it knows to be coming, instead of
	// making a link only to throw it away. It is about what a handshake takes on a busy host.
	CallerGrace = local("CALLER_GRACE", 5*time.Millisecond, 0, time.Second)
	// DialTurn is how long a call that is short of descriptors keeps the others like it waiting.
	// It covers a handshake, and is a small part of the time for which a shortage is waited out.
	DialTurn = local("DIAL_TURN", 100*time.Millisecond, time.Millisecond, time.Second)
	// MeetPairs is the most connections that two groups make as soon as they meet. It keeps the
	// descriptors that a spawn takes within the usual limits. Each side relies on the other's calls.
	MeetPairs = shared("MEET_PAIRS", 4096, 0, 1<<30)
	// PingAfter is how long a link's first packet may take before its sender asks whether the
	// peer is running. Fabrics that work connect in much less.
	PingAfter = local("PING_AFTER", time.Second, time.Millisecond, time.Hour)
	// PathTimeout is how long a link to a running peer has to carry its first packet. It allows
	// for several retransmissions of a fabric's connection request.
	PathTimeout = local("PATH_TIMEOUT", 30*time.Second, time.Second, time.Hour)
)

// Confirming a death.
var (
	// LauncherVerdictTime is how long to wait for the launcher to give up on a silent host,
	// which it does after 30 s of silence.
	LauncherVerdictTime = local("LAUNCHER_VERDICT_TIME", 30*time.Second, time.Second, time.Hour)
	// InquiryTime is how long each call to such a host may take before the launcher is asked again.
	InquiryTime = local("INQUIRY_TIME", 2*time.Second, 100*time.Millisecond, time.Minute)
	// RefusalTime is how long to wait for proof that an unreachable peer has died since. A host
	// refuses a call to a dead process at once, and a peer that is out of descriptors says nothing.
	RefusalTime = local("REFUSAL_TIME", 100*time.Millisecond, time.Millisecond, time.Minute)
)

// The watchdog, whose ages count its periods.
var (
	// WatchdogPeriod is how often waiting operations are looked at. It is long enough to cost a
	// busy rank nothing, and short enough that an error seems to come at once.
	WatchdogPeriod = local("WATCHDOG_PERIOD", 100*time.Millisecond, time.Millisecond, time.Minute)
	// QueryAge is when a receive sends failure queries, which may cost a connection each. The
	// first period can be over at once, so 2 is the least that spares the receives of a busy rank.
	// The receive that starts the watchdog has a whole first period, and so queries one earlier.
	QueryAge = local("QUERY_AGE", 2, 1, 100)
	// SelfSendGrace is how much longer a wildcard waits when only this process can still send to it.
	SelfSendGrace = local("SELF_SEND_GRACE", 10, 0, 150)
)

// FullRelaySize is the largest communicator in which each member passes a revocation on to all
// the others. In a larger one, that would take too many connections.
var FullRelaySize = local("FULL_RELAY_SIZE", 64, 0, 1<<24)

// Control sockets.
var (
	// HostTimeout is how long another host may be silent before its processes count as dead. Its
	// kernel answers the probes, so a process that is busy or stopped never does. The probes go
	// out 20 times in this period, and at most once a second.
	HostTimeout = local("HOST_TIMEOUT", 20*time.Second, 20*time.Second, time.Hour)
	// AnswerTimeout is how long a caller waits at an address that takes calls and does not answer
	// them, unless something vouches for the process there. A running process answers within
	// milliseconds, so it allows for a host that is badly overloaded.
	AnswerTimeout = local("ANSWER_TIMEOUT", 20*time.Second, 100*time.Millisecond, 1000*time.Hour)
	// StoppedRankTimeout takes the place of AnswerTimeout between the ranks of one job, under a
	// launcher that cannot be asked about them. That launcher ends the job if a rank dies, so
	// silence is far more likely a debugger's breakpoint than a stranger at a finalized rank's address.
	StoppedRankTimeout = local("STOPPED_RANK_TIMEOUT", time.Hour, 100*time.Millisecond, 1000*time.Hour)
	// ProofTimeout is how long a listener waits for a caller to prove the secret. An honest caller
	// that is slower calls again.
	ProofTimeout = local("PROOF_TIMEOUT", 10*time.Second, time.Second, time.Hour)
	// UnprovenCallers is how many such callers a listener keeps. Each takes a descriptor.
	UnprovenCallers = local("UNPROVEN_CALLERS", 32, 2, 1<<16)
	// ShortageTimeout is how long a shortage of descriptors may last while no connection is made.
	// Handshakes hold their extra descriptors for milliseconds, so after that long none will come free.
	ShortageTimeout = local("SHORTAGE_TIMEOUT", 2*time.Second, 500*time.Millisecond, time.Hour)
)
