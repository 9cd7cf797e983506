package topology

import (
	"fmt"
	"hash/fnv"
	"os"
	"sync"
)

// ID is equal in the processes that can share memory: those of one user in one
// network namespace of one running kernel.
var ID = sync.OnceValue(func() uint64 {
	hash := fnv.New64a()
	fmt.Fprint(hash, Network(), os.Geteuid())
	return hash.Sum64()
})

// Network is equal in the processes of one network namespace of one running kernel.
var Network = sync.OnceValue(func() string {
	// Where /proc is missing, the name is all there is to go by.
	name, _ := os.Hostname()
	if boot := read(hostFiles, "proc/sys/kernel/random/boot_id"); boot != "" {
		name = boot
	}
	// Most of /proc/self goes with the main thread, which a C program can end alone.
	namespace, _ := os.Readlink("/proc/thread-self/ns/net")
	return name + namespace
})
