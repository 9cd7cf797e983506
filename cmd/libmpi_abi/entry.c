//go:build cgo

/* The way into Go, and the functions that are too small to be worth the trip. */
#include <pthread.h>
#include <stdatomic.h>
#include <time.h>

#include "_cgo_export.h"

#include "entry.h"

int methane_sizes[PREDEFINED];

static __thread bool welcomed __attribute__((tls_model("initial-exec")));
static atomic_int threads;
static pthread_key_t living;

static void count_exit(void *unused) { threads--; }
static void make_key(void) { pthread_key_create(&living, count_exit); }

static __attribute__((noinline)) void welcome(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, make_key);
    pthread_setspecific(living, &living);
    welcomed = true;
    methaneWelcome(++threads);
}

int methane_enter(word *frame) {
    if (!welcomed)
        welcome();
    int result = methaneCall(frame);
    if (frame[HANDLER]) { /* called with no Go on the stack, so that it may throw or longjmp */
        int code = (int)frame[CODE];
        ((void (*)(word *, int *, ...))frame[HANDLER])(&frame[OBJECT], &code);
    }
    return result;
}

static double seconds(int (*read)(clockid_t, struct timespec *)) {
    struct timespec t;
    read(CLOCK_MONOTONIC, &t);
    return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

EXPORT(double, Wtime, (void)) { return seconds(clock_gettime); }
EXPORT(double, Wtick, (void)) { return seconds(clock_getres); }
EXPORT(word, Aint_add, (word base, word disp)) { return base + disp; }
EXPORT(word, Aint_diff, (word to, word from)) { return to - from; }
EXPORT(int, Pcontrol, (int level, ...)) { return 0; }

/* Every handle fits an int. */
#define CONVERSIONS(kind) \
    EXPORT(int, kind##_toint, (word object)) { return (int)object; } \
    EXPORT(word, kind##_fromint, (int number)) { return (word)number; }

CONVERSIONS(Comm)
CONVERSIONS(Errhandler)
CONVERSIONS(File)
CONVERSIONS(Group)
CONVERSIONS(Info)
CONVERSIONS(Message)
CONVERSIONS(Op)
CONVERSIONS(Request)
CONVERSIONS(Session)
CONVERSIONS(Type)
CONVERSIONS(Win)
