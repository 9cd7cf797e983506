/* What the C files share about the program's process and its threads. */
#pragma once
#include <pthread.h>
#include <stdnoreturn.h>

#include "host.h"

/* Where a thread is. Only one that is IN_PROGRAM enters Go without further checks. */
enum place {
    UNKNOWN,    /* it has made no call yet, or its process has just been forked */
    IN_PROGRAM, /* between calls, or in a callback */
    IN_LIBRARY, /* in a call, so that another can only come from a signal handler */
};

extern __thread enum place methane_place __attribute__((tls_model("initial-exec")));

/* Whether this is a forked child, which has none of Go's threads. */
extern bool methane_forked;

/* For the library's own keys; see entry.c. */
int __real_pthread_key_create(pthread_key_t *key, void (*destructor)(void *));

/* These run once, as the library is loaded. */
void methane_prepare_abort(void);
void methane_prepare_fork(void);
void methane_prepare_heap(void);
void methane_prepare_threads(void);
void methane_watch_loader(void);

/* Must come before a call of Go from the program's side, other than an MPI call. */
void methane_prepare_callback(void);

/* Ends the job. It is safe in a signal handler and in a forked child. */
noreturn void methane_abort(int code, const char *message);

/* Prints a line that begins with "mpi: ", and ends this process alone. */
noreturn void methane_fail(int code, const char *message);
