package tune

import "time"

// Frames on the network.
var (
	// NetEagerFrames is how many frames after the last acknowledged one may complete on ofi and ucx
	// without an acknowledgement. That keeps a round trip out of small sends. With 0, every send waits for one.
	NetEagerFrames = local("NET_EAGER_FRAMES", 8, 0, 16)
	// NetEagerBytes bounds those frames on RDMA, where nothing tells when a completed send has left the adapter.
	NetEagerBytes = local("NET_EAGER_BYTES", 56<<10, 0, 56<<10)
	// NetPostedFrames is how many frames of one link libfabric or UCX may hold. TCPPostedFrames is
	// the same for the tcp netmod, which needs fewer because the socket's buffer is its queue.
	NetPostedFrames = local("NET_POSTED_FRAMES", 16, 1, 32)
	TCPPostedFrames = local("TCP_POSTED_FRAMES", 4, 1, 32)
	// NetMinFrameRecvs receives for frames are kept posted, and one more for each link, up to
	// NetMaxFrameRecvs. A frame that finds none posted is copied by the library.
	NetMinFrameRecvs = local("NET_MIN_FRAME_RECVS", 6, 2, 128)
	NetMaxFrameRecvs = local("NET_MAX_FRAME_RECVS", 128, 2, 512)
	// NetSpareFrames bounds the buffers that a burst leaves behind for reuse.
	NetSpareFrames = local("NET_SPARE_FRAMES", 32, 0, 1<<16)
)

// Large messages on the network.
var (
	// NetTransfers is how many large messages one link receives at a time on ofi and ucx. Each takes
	// a slot of the library's receive queue. TCPTransfers is the same for the tcp netmod.
	NetTransfers = local("NET_TRANSFERS", 32, 1, 256)
	TCPTransfers = local("TCP_TRANSFERS", 64, 1, 1024)
	// TCPPartSize bounds how long small messages wait behind a large one, as they pass only between its parts.
	TCPPartSize = local("TCP_PART_SIZE", 8<<20, 64<<10, 1<<30)
)

// Polling the network.
var (
	// NetMinRetry doubles up to NetMaxRetry as the pause before posting again what a library has
	// refused, usually because it is connecting. No descriptor tells when it would accept.
	NetMinRetry = local("NET_MIN_RETRY", 200*time.Microsecond, time.Microsecond, time.Second)
	NetMaxRetry = local("NET_MAX_RETRY", 50*time.Millisecond, time.Microsecond, time.Second)
	// NetMinSleep doubles up to NetMaxSleep as the pause between the polls of an idle provider that has no descriptor.
	NetMinSleep = local("NET_MIN_SLEEP", 50*time.Microsecond, time.Microsecond, time.Second)
	NetMaxSleep = local("NET_MAX_SLEEP", 10*time.Millisecond, time.Microsecond, time.Second)
	// TCPDirectPolls is how often in a row a process with one connection reads it without asking
	// epoll first. That saves a system call for each message, and delays only the listener.
	TCPDirectPolls = local("TCP_DIRECT_POLLS", 64, 0, 1<<16)
	// NetTrialTime is how long the automatic choice waits for a packet to get through an RDMA device.
	// It is long, as a rank that gives up too soon chooses differently from its peers.
	NetTrialTime = local("NET_TRIAL_TIME", 10*time.Second, time.Millisecond, time.Hour)
)
