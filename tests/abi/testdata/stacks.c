/* A thread keeps a way into Go open between its calls. The program must not be able to tell. */
#define _GNU_SOURCE
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <ucontext.h>

#include "check.h"

static void echo(int value) {
    int got = -1;
    MPI_Sendrecv(&value, 1, MPI_INT, 0, value, &got, 1, MPI_INT, 0, value, MPI_COMM_SELF, IGNORE);
    CHECK(got == value);
}

static int is_on_own_stack(void) {
    pthread_attr_t attributes;
    void *start;
    size_t bytes;
    pthread_getattr_np(pthread_self(), &attributes);
    pthread_attr_getstack(&attributes, &start, &bytes);
    pthread_attr_destroy(&attributes);
    return (size_t)((char *)__builtin_frame_address(0) - (char *)start) < bytes;
}

/* Interpreters check the bounds of their stack, and a callback may call MPI, which may call back. */
static int copy_within_a_copy(MPI_Comm c, int key, void *state, void *in, void *out, int *flag) {
    static __thread int depth;
    MPI_Comm inner;
    CHECK(is_on_own_stack());
    echo(1000 + key % 1000);
    if (++depth < 3) {
        MPI_Comm other;
        MPI_Comm_dup(MPI_COMM_SELF, &other);
        MPI_Comm_set_attr(other, key, NULL);
        MPI_Comm_dup(other, &inner);
        MPI_Comm_free(&inner);
        MPI_Comm_free(&other);
    }
    depth--;
    *flag = 0;
    return MPI_SUCCESS;
}

static void callbacks(void) {
    int key;
    MPI_Comm c, copy;
    MPI_Comm_create_keyval(copy_within_a_copy, MPI_COMM_NULL_DELETE_FN, &key, NULL);
    MPI_Comm_dup(MPI_COMM_SELF, &c);
    MPI_Comm_set_attr(c, key, NULL);
    MPI_Comm_dup(c, &copy);
    MPI_Comm_free(&copy);
    MPI_Comm_free(&c);
}

static pthread_key_t late;
static void call_while_ending(void *unused) { echo(7); }

static void *short_life(void *unused) {
    pthread_setspecific(late, &late);
    echo(5);
    callbacks();
    return NULL;
}

static pthread_key_t early;

static void *first_call_while_ending(void *unused) {
    pthread_setspecific(early, &early);
    return NULL;
}

static int mappings(void) {
    int lines = 0;
    FILE *maps = fopen("/proc/self/maps", "r");
    for (int c; (c = getc(maps)) != EOF;)
        lines += c == '\n';
    fclose(maps);
    return lines;
}

static void threads_leave_nothing(void) {
    enum { THREADS = 300 };
    pthread_key_create(&late, call_while_ending);
    int before = mappings();
    for (int i = 0; i < THREADS; i++) {
        pthread_t thread;
        pthread_create(&thread, NULL, i % 2 ? short_life : first_call_while_ending, NULL);
        pthread_join(thread, NULL);
    }
    CHECK(mappings() - before < THREADS / 4);
}

static ucontext_t outside, inside;

static void coroutine(void) {
    for (;; swapcontext(&inside, &outside))
        echo(3);
}

static void coroutines(void) {
    static char stack[64 << 10];
    getcontext(&inside);
    inside.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack};
    makecontext(&inside, coroutine, 0);
    for (int i = 0; i < 100; i++) {
        swapcontext(&outside, &inside);
        echo(4);
    }
}

static sigjmp_buf recovery;
static void recover(int signal) { siglongjmp(recovery, 1); }

static void faults_are_the_programs(void) {
    volatile char *forbidden = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    struct sigaction before, action = {.sa_handler = recover, .sa_flags = SA_ONSTACK};
    sigaction(SIGSEGV, &action, &before);
    if (!sigsetjmp(recovery, 1))
        CHECK(*forbidden && !"reached");
    sigaction(SIGSEGV, &before, NULL);
    echo(6);
}

/* The library's threads must sleep through steps of computing. This counts their wake-ups, to which
 * a busy host adds none. */
static void threads_sleep(void) {
    struct rusage before, after;
    getrusage(RUSAGE_SELF, &before);
    double start = MPI_Wtime(), now = start;
    while (now - start < 0.5) {
        for (double step = now; (now = MPI_Wtime()) - step < 0.002;) {
        }
        echo(8);
    }
    getrusage(RUSAGE_SELF, &after);
    CHECK((after.ru_nvcsw - before.ru_nvcsw) / (now - start) < 1000);
}

int main(void) {
    pthread_key_create(&early, call_while_ending);
    begin();
    callbacks();
    threads_leave_nothing();
    coroutines();
    faults_are_the_programs();
    threads_sleep();
    return end();
}
