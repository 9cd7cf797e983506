/* The program's signals, children and limits are its own. */
#define _GNU_SOURCE
#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

static pthread_t main_thread;
static volatile sig_atomic_t handled, strayed;

/* It takes far more stack than a goroutine starts with. */
static void greedy(int signal) {
    volatile char room[100 << 10];
    for (size_t i = 0; i < sizeof room; i += 64)
        room[i] = -1;
    handled++;
    strayed |= !pthread_equal(pthread_self(), main_thread);
}

static void handler_without_an_alternate_stack(void) {
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = greedy}, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);
    for (int fewest = 0; fewest < 200;) {
        MPI_Comm c; /* which makes garbage, so that the collector runs too */
        MPI_Comm_dup(WORLD, &c);
        MPI_Allreduce(&(int){handled}, &fewest, 1, MPI_INT, MPI_MIN, c);
        MPI_Comm_free(&c);
    }
    setitimer(ITIMER_REAL, &(struct itimerval){{0}}, NULL);
    CHECK(!strayed);
}

static void blocked_signal_waits(int signal) {
    sigset_t set;
    int got;
    sigemptyset(&set);
    sigaddset(&set, signal);
    pthread_sigmask(SIG_BLOCK, &set, NULL);
    kill(getpid(), signal);
    usleep(20000); /* a thread that wrongly accepts it gets the time to */
    sigpending(&set);
    CHECK(sigismember(&set, signal) && sigwait(&set, &got) == 0 && got == signal);
}

static void children(void) {
    char line[16];
    int status;
    FILE *pipe = popen("echo $PMI_FD hello", "r");
    CHECK(fgets(line, sizeof line, pipe) && !strcmp(line, "hello\n") && pclose(pipe) == 0);
    CHECK(WEXITSTATUS(system("exit 3")) == 3);
    if (fork() == 0)
        exit(4);
    CHECK(wait(&status) > 0 && WEXITSTATUS(status) == 4);
}

int main(int argc, char **argv) {
    struct rlimit descriptors;
    main_thread = pthread_self();
    begin();
    getrlimit(RLIMIT_NOFILE, &descriptors);
    CHECK(argc < 3 || descriptors.rlim_cur == atoi(argv[2]));
    handler_without_an_alternate_stack();
    children();
    blocked_signal_waits(SIGTERM);
    blocked_signal_waits(SIGCHLD);
    blocked_signal_waits(SIGPROF);
    return end();
}
