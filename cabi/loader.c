//go:build cgo

/* Notices the end of the thread that loaded the library, such as main's in pthread_exit.
 *
 * A process ends with its last thread, and Go's never end. So Go has to look out for the end
 * of the program's, which cannot come while this one lives. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <linux/futex.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "_cgo_export.h"

#include "process.h"

static pthread_key_t key;

/* /proc/net goes with the main thread. UCX's tcp transport reads it whenever it gets its first
 * endpoint or loses its last, and aborts if it cannot. */
static bool must_stay(void) { return syscall(SYS_gettid) == getpid() && dlopen("libucp.so.0", RTLD_LAZY | RTLD_NOLOAD); }

/* Lets pthread_join return, as the kernel does at a thread's end, and sleeps for good. */
static noreturn void stay(atomic_int *joined_on) {
    *joined_on = 0;
    syscall(SYS_futex, joined_on, FUTEX_WAKE, INT_MAX, NULL, NULL, 0);
    for (;;)
        syscall(SYS_ppoll, NULL, 0, NULL, NULL, 0);
}

static void loader_ends(void *unused) {
    static int rounds;
    if (methane_forked)
        return;
    atomic_int *joined_on;
    bool stays = must_stay() && prctl(PR_GET_TID_ADDRESS, &joined_on) == 0;
    if (stays && ++rounds < PTHREAD_DESTRUCTOR_ITERATIONS) {
        pthread_setspecific(key, &key); /* to come again, after the program's own destructors */
        return;
    }
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL); /* its goroutine's stack may be too small for a handler */
    methaneLoaderEnds(stays);
    if (stays)
        stay(joined_on);
}

void methane_watch_loader(void) {
    pthread_key_create(&key, loader_ends);
    pthread_setspecific(key, &key);
}
