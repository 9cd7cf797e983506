//go:build cgo

/* Notices the end of the thread that loaded the library, such as main's in pthread_exit.
 *
 * A process ends with its last thread, and Go's never end. So Go has to look out for the end
 * of the program's, which cannot come while this one lives. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>

#include "_cgo_export.h"

#include "process.h"

static pthread_key_t key;

static void loader_ends(void *unused) {
    if (methane_forked)
        return;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL); /* its goroutine's stack may be too small for a handler */
    methane_prepare_callback();
    methaneLoaderEnds();
}

void methane_watch_loader(void) {
    __real_pthread_key_create(&key, loader_ends);
    pthread_setspecific(key, &key);
}
