/* Signal handlers call MPI.   handler WHAT WHEN [altstack]
 *
 * Rank 0's handler makes the local queries many times, and then does WHAT. It interrupts WHEN. */
#define _GNU_SOURCE
#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <sys/time.h>
#include <unistd.h>

#include "queries.h"

static const char *what;
static volatile sig_atomic_t interrupted, litter;

/* Makes garbage until Go's collector wants every thread to stop, which an interrupted one cannot. */
static void *collect(void *unused) {
    while (!interrupted)
        poll(NULL, 0, 1);
    for (MPI_Info info;; litter++) {
        MPI_Info_create_env(0, NULL, &info);
        MPI_Info_free(&info);
    }
    return NULL;
}

/* Leaves stdout as a signal can find it: locked, but not by the handler's thread. */
static void *hold_stdout(void *unused) {
    flockfile(stdout);
    interrupted = 1;
    for (;;)
        pause();
    return NULL;
}

static void await_stuck_runtime(void) {
    interrupted = 1;
    for (int before = -1; litter != before; poll(NULL, 0, 200))
        before = litter;
}

static void last_act(int signal) {
    check_queries();
    if (!strcmp(what, "late abort"))
        await_stuck_runtime();
    if (strstr(what, "abort"))
        MPI_Abort(WORLD, 42);
    if (!strcmp(what, "exit"))
        exit(43);
    MPI_Barrier(MPI_COMM_SELF);
}

static void tick(int signal) {
    static int ticks;
    check_queries();
    if (++ticks == 50)
        last_act(signal);
}

int main(int argc, char **argv) {
    static char stack[16 << 10];
    const char *when = argv[2];
    int x = 0, flags = argc > 3 ? SA_ONSTACK : 0;
    MPI_Session session;
    what = argv[1];
    if (flags)
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    begin();
    while (!strcmp(what, "idle")) /* a spawned process, which only an abort ends */
        pause();
    if (strcmp(what, "exit"))
        MPI_Comm_spawn(argv[0], (char *[]){"idle", "", NULL}, 1, MPI_INFO_NULL, 0, WORLD, &(MPI_Comm){0}, MPI_ERRCODES_IGNORE);
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session); /* so that exit has work to do */
    MPI_Session_finalize(&session);
    prepare_queries();
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = tick, .sa_flags = flags}, NULL);
    sigaction(SIGSEGV, &(struct sigaction){.sa_handler = last_act, .sa_flags = flags}, NULL);
    sigaction(SIGABRT, &(struct sigaction){.sa_handler = last_act, .sa_flags = flags}, NULL);
    if (rank == 0) {
        printf("last words");
        if (!strcmp(what, "late abort"))
            pthread_create(&(pthread_t){0}, NULL, collect, NULL);
        else if (strcmp(when, "locked stdout")) /* whose thread would take some ticks */
            setitimer(ITIMER_REAL, &(struct itimerval){{0, 2000}, {0, 2000}}, NULL);
    }
    while (!strcmp(when, "busy")) { /* it makes garbage, so that Go's collector runs too */
        MPI_Comm c;
        MPI_Comm_dup(WORLD, &c);
        MPI_Allreduce(MPI_IN_PLACE, &x, 1, MPI_INT, MPI_SUM, c);
        MPI_Comm_free(&c);
    }
    if (rank == 0) {
        while (!strcmp(when, "stdio"))
            printf("%.0s", when), free(malloc(1 << 12));
        if (!strcmp(when, "locked stdout")) {
            pthread_create(&(pthread_t){0}, NULL, hold_stdout, NULL);
            while (!interrupted)
                poll(NULL, 0, 1);
            abort();
        }
        if (!strcmp(when, "segv"))
            *(volatile int *)8 = 1;
        if (!strcmp(when, "bad buffer"))
            MPI_Sendrecv((void *)8192, 1, MPI_INT, 0, 0, &x, 1, MPI_INT, 0, 0, WORLD, IGNORE);
        if (!strcmp(when, "abort"))
            abort();
    }
    if (rank == 0)
        MPI_Recv(&x, 1, MPI_INT, 1, 0, WORLD, IGNORE);
    for (;;) /* with -keep-going, only an abort ends this rank */
        pause();
}
