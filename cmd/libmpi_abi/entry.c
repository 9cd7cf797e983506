//go:build cgo

/* The way into Go, and the functions that are too small to be worth the trip. */
#include <time.h>

#include "_cgo_export.h"

#include "entry.h"

static __thread bool entered __attribute__((tls_model("initial-exec")));

int methane_enter(word *frame) {
    if (!entered) {
        entered = true;
        methaneGrowStack();
    }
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
