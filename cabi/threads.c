//go:build cgo

/* Keeps the Go runtime from changing the program's signals and limits, and from taking its time.
 *
 * The linker sends the runtime's calls of pthread_create here. The first comes while the
 * library is being loaded, and starts the thread on which Go initializes itself. Every
 * later thread takes the signal mask of that one. */
#define _GNU_SOURCE
#include <errno.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <ucontext.h>

#include "door.h"
#include "process.h"
#include "published.h"

int __real_pthread_create(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *);

/* Go unblocks SIGCHLD and SIGPROF on its threads whatever their mask. It does the same for
 * this signal, which Linux never sends. So one that is left pending arrives at just that
 * moment, and its handler blocks the other two again. */
enum { TRIPWIRE = SIGSTKFLT };

static void block_again(int signal, siginfo_t *info, void *context) {
    sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGCHLD);
    sigaddset(&((ucontext_t *)context)->uc_sigmask, SIGPROF);
}

/* The second thread is Go's monitor. Every 10 ms it takes the P of a thread that is computing in
 * the program, and then wakes fifty times in a row, which costs that thread a tenth of its time.
 * With this much slack on its timers it wakes twenty times a second. */
enum { MONITOR = 2, MONITOR_SLACK_NS = 50000000 };

static atomic_int created;
static int program_slack_ns;

struct start {
    void *(*run)(void *);
    void *argument;
    int number; /* from 1 */
};

static void *begin(void *argument) {
    struct start start = *(struct start *)argument;
    free(argument);
    methane_door.barred = true;
    pthread_kill(pthread_self(), TRIPWIRE);
    prctl(PR_SET_TIMERSLACK, start.number == MONITOR ? MONITOR_SLACK_NS : program_slack_ns); /* it starts threads too */
    return start.run(start.argument);
}

static int create_deaf(pthread_t *thread, const pthread_attr_t *attributes, struct start start) {
    struct start *copy = malloc(sizeof *copy);
    if (!copy)
        return EAGAIN;
    *copy = start;
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = __real_pthread_create(thread, attributes, begin, copy);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (error)
        free(copy);
    return error;
}

static sem_t loaded;

void methane_loaded(word tables) {
    methane_published = (struct published *)tables;
    sem_post(&loaded);
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes,
                          void *(*run)(void *), void *argument) {
    struct start start = {run, argument, ++created};
    if (start.number > 1)
        return create_deaf(thread, attributes, start);
    program_slack_ns = prctl(PR_GET_TIMERSLACK);
    methane_prepare_abort();
    methane_prepare_fork();
    methane_prepare_heap();
    methane_prepare_threads();
    methane_watch_loader();
    struct sigaction action = {.sa_sigaction = block_again, .sa_flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART};
    sigaction(TRIPWIRE, &action, NULL);

    /* Go raises the descriptor limit and edits the environment as it starts. The program
     * must not run until that is over, and the limit is back. */
    struct rlimit descriptors;
    getrlimit(RLIMIT_NOFILE, &descriptors);
    sem_init(&loaded, 0, 0);
    int error = create_deaf(thread, attributes, start);
    while (!error && sem_wait(&loaded) != 0) {
    }
    setrlimit(RLIMIT_NOFILE, &descriptors);
    return error;
}
