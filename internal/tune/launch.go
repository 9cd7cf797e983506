package tune

import "time"

// Ending a job.
var (
	// InterruptGrace is how long ranks have to clean up after an interrupt, and how long the output
	// of a rank that has exited is waited for.
	InterruptGrace = local("INTERRUPT_GRACE", 3*time.Second, 100*time.Millisecond, time.Hour)
	// ErrorExitDelay is how long ranks may go on after one has failed outside MPI. It lets rank 0
	// print the usage message that all of them are about to exit for.
	ErrorExitDelay = local("ERROR_EXIT_DELAY", 500*time.Millisecond, 0, time.Hour)
	// WarningTimeout is how long a launcher lets ranks write out their buffered output before it kills them.
	WarningTimeout = local("WARNING_TIMEOUT", time.Second, 10*time.Millisecond, time.Hour)
	// AbortTimeout is how long a rank that aborts waits for a launcher that may be cut off.
	AbortTimeout = local("ABORT_TIMEOUT", 5*time.Second, 100*time.Millisecond, time.Hour)
	// InquiryTimeout is how long mpiexec, when it asks the ranks what they wait for, waits for the next answer.
	InquiryTimeout = local("INQUIRY_TIMEOUT", 2*time.Second, 100*time.Millisecond, time.Hour)
	// HydraSpawnTimeout is how long processes that Hydra spawns have to connect. It stands in for
	// the news of a child's exit, which Hydra does not give.
	HydraSpawnTimeout = local("HYDRA_SPAWN_TIMEOUT", 3*time.Minute, time.Second, 24*time.Hour)
)

// The agents on other hosts. A host that is cut off must not keep a failed job from ending.
var (
	// AgentHaltTimeout is how long an agent has to confirm that its ranks are stopped.
	AgentHaltTimeout = local("AGENT_HALT_TIMEOUT", 250*time.Millisecond, 0, time.Hour)
	// AgentKillTimeout is how long an agent may be silent after it was told to kill its ranks.
	AgentKillTimeout = local("AGENT_KILL_TIMEOUT", 3*time.Second, 100*time.Millisecond, time.Hour)
	// AgentExitTimeout is how long ssh or srun has to exit once its connection is closed.
	AgentExitTimeout = local("AGENT_EXIT_TIMEOUT", time.Second, 100*time.Millisecond, time.Hour)
	// AgentPingInterval keeps data in flight, without which an agent's host would take hours to
	// give up on a launcher that is cut off.
	AgentPingInterval = local("AGENT_PING_INTERVAL", 30*time.Second, 10*time.Millisecond, 24*time.Hour)
)

// The ranks' output.
var (
	// OutputMaxLine is the length of the longest line that is kept whole. It bounds the launcher's
	// memory for each rank, and must fit in an agent's frame.
	OutputMaxLine = local("OUTPUT_MAX_LINE", 1<<20, 1<<10, 32<<20)
	// PromptDelay is how long an unfinished line is held back at the least, in case the rest follows.
	PromptDelay = local("PROMPT_DELAY", 100*time.Millisecond, time.Millisecond, time.Hour)
)
