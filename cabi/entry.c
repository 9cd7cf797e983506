//go:build cgo

/* The way into Go, and the functions that are too small to be worth the trip. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include "_cgo_export.h"

#include "door.h"
#include "entry.h"
#include "process.h"
#include "published.h"

struct published *methane_published;
__thread enum place methane_place;

static atomic_int threads;
static pthread_key_t living;

void methane_prepare_callback(void) {
    enum place before = methane_place;
    methane_place = IN_LIBRARY;
    methane_close_door();
    methane_place = before;
}

static void count_exit(void *unused) { threads--; }

void methane_prepare_threads(void) { __real_pthread_key_create(&living, count_exit); }

/* Go lets go of a thread in the destructor of its one key, and the door must be closed before that.
 * The linker sends Go's call here. */
static void (*let_go)(void *);

static void close_and_let_go(void *g) {
    if (methane_forked)
        return;
    methane_prepare_callback();
    let_go(g);
}

int __wrap_pthread_key_create(pthread_key_t *key, void (*destructor)(void *)) {
    let_go = destructor;
    return __real_pthread_key_create(key, close_and_let_go);
}

static void welcome(void) {
    pthread_setspecific(living, &living);
    methane_place = IN_LIBRARY;
    methaneWelcome(++threads);
    methane_open_door();
    methane_place = IN_PROGRAM;
}

/* Makes a thread's first call, or refuses a call that Go could not serve. */
static __attribute__((noinline)) int enter_with_checks(word *frame) {
    enum { ERR_OTHER = 16 };
    const char *name = methane_names[frame[ENTRY_NUMBER]];
    char message[160];
    if (methane_forked) {
        snprintf(message, sizeof message,
                 "MPI_%s: called in a child of fork, which may call only MPI_Abort and local queries", name);
        methane_fail(ERR_OTHER, message);
    }
    if (methane_place == IN_LIBRARY) {
        snprintf(message, sizeof message,
                 "MPI_%s: called in a signal handler that has interrupted another MPI call", name);
        methane_abort(ERR_OTHER, message);
    }
    welcome();
    return methane_enter(frame);
}

static void at_exit(void) {
    if (methane_forked || methane_place == IN_LIBRARY) /* a signal handler has called exit */
        return;
    methane_prepare_callback();
    methaneExit();
}

void methane_call_at_exit(void) { atexit(at_exit); }

int methane_enter(word *frame) {
    if (methane_place != IN_PROGRAM)
        return enter_with_checks(frame);
    methane_place = IN_LIBRARY;
    int result;
    if (door_is_free()) {
        methane_door.frame = frame;
        methane_door_enter(&methane_door);
        result = methane_door.result;
    } else {
        result = methaneCall(frame);
    }
    methane_place = IN_PROGRAM;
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
