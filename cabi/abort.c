//go:build cgo

/* MPI_Abort, from anywhere.
 *
 * Its caller may be a signal handler that has interrupted Go, or a forked child, so it never
 * enters Go. It leaves a request in memory that children share, and a goroutine of the rank
 * then ends the job as any fatal error does.
 *
 * A handler can have stopped its thread where Go's runtime needs it to go on, and then that
 * goroutine never runs. So the caller waits only for a while, and then tells the launcher itself. */
#define _GNU_SOURCE
#include <poll.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "entry.h"
#include "process.h"
#include "published.h"

enum { PATIENCE_MS = 3000, STEP_MS = 5, LONGEST_LINE = 256 };

static struct request {
    atomic_flag taken; /* by the first caller, whose code counts */
    atomic_bool heard; /* by the goroutine; a child's parent may have gone */
    sem_t ready;
    int code;
    char message[LONGEST_LINE];
} private_request, *request = &private_request;

static pid_t rank_pid;

void methane_prepare_abort(void) {
    void *shared = mmap(NULL, sizeof *request, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared != MAP_FAILED)
        request = shared;
    sem_init(&request->ready, true, 0);
    rank_pid = getpid();
}

struct abort_request methane_await_abort(void) {
    while (sem_wait(&request->ready) != 0) {
    }
    request->heard = true;
    return (struct abort_request){request->code, request->message};
}

static void pause_a_step(void) { poll(NULL, 0, STEP_MS); }

/* The stream's lock may be held by the very code that a handler has interrupted. */
static void flush(FILE *stream) {
    for (int tries = 0; tries < 40; tries++) {
        if (ftrylockfile(stream) == 0) {
            fflush(stream);
            funlockfile(stream);
            return;
        }
        pause_a_step();
    }
}

/* Not fflush(NULL), which would wait for a thread that is blocked reading a stream. */
void methane_flush(void) {
    flush(stdout);
    flush(stderr);
}

/* As pmi.FailureCode. */
static int exit_status(int code) { return code & 0xff ? code & 0xff : 1; }

static void say(const char *message) {
    char line[LONGEST_LINE];
    int rank = (int)methane_published->process->rank;
    if (rank < 0)
        snprintf(line, sizeof line, "mpi: %s\n", message);
    else
        snprintf(line, sizeof line, "mpi: rank %d: %s\n", rank, message);
    (void)!write(STDERR_FILENO, line, strlen(line));
}

void methane_fail(int code, const char *message) {
    methane_flush_before(SIGKILL);
    say(message);
    _exit(exit_status(code));
}

static void tell_launcher(int code) {
    poll(NULL, 0, 100); /* Hydra drops the output that it has not read by then */
    struct process p = *methane_published->process;
    if (p.launcher < 0)
        return;
    char lines[LONGEST_LINE];
    snprintf(lines, sizeof lines, "%.*s%d\n",
             (int)p.abort_request.length, p.abort_request.start, exit_status(code));
    send((int)p.launcher, lines, strlen(lines), MSG_NOSIGNAL);
}

void methane_abort(int code, const char *message) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, NULL);
    methane_flush_before(SIGKILL);
    if (!atomic_flag_test_and_set(&request->taken)) {
        request->code = code;
        snprintf(request->message, sizeof request->message, "%s", message);
        sem_post(&request->ready);
    }
    /* A child waits too, or its parent could see it exit, and carry on. */
    for (int waited = 0; waited < PATIENCE_MS && kill(rank_pid, 0) == 0; waited += STEP_MS)
        pause_a_step();
    if (!methane_forked || !request->heard)
        say(message);
    if (!methane_forked)
        tell_launcher(code);
    _exit(exit_status(code));
}

EXPORT(int, Abort, (word comm, int code)) {
    char message[64];
    snprintf(message, sizeof message, "MPI_Abort with code %d%s",
             code, methane_forked ? ", in a forked child" : "");
    methane_abort(code, message);
}
