//go:build cgo

/* Calls into the program and the C library, and the arithmetic that Go lacks. */
#include <complex.h>
#include <pthread.h>
#include <stdlib.h>

#include "door.h"
#include "process.h"

extern char **environ;

word methane_environ(void) { return (word)environ; }
word methane_thread(void) { return (word)pthread_self(); }

word methane_alloc(size_t size, size_t alignment) {
    void *memory;
    return posix_memalign(&memory, alignment, size ? size : 1) ? 0 : (word)memory;
}

struct call {
    word function;
    const word *args;
    int code;
};

/* Each of the function's parameters has a register, of which an int is the low half, and it ignores
 * the registers that it has no use for. */
static void make_call(void *call) {
    typedef int callback(word, word, word, word, word, word);
    struct call *c = call;
    c->code = ((callback *)c->function)(c->args[0], c->args[1], c->args[2], c->args[3], c->args[4], c->args[5]);
}

/* Every call of a function of the program's goes through this. It may call MPI, so for its duration
 * the thread is back in the program. */
int methane_call_back(word function, const word *args) {
    struct call call = {function, args};
    bool was_inside = methane_place == IN_LIBRARY;
    if (was_inside)
        methane_place = IN_PROGRAM;
    methane_on_program_stack(&call, make_call);
    if (was_inside)
        methane_place = IN_LIBRARY;
    return call.code;
}

/* The count fits an int and both processors are little-endian, so it serves either kind of function. */
void methane_reduce(word function, word in, word inout, int64_t count, word datatype) {
    methane_call_back(function, (word[6]){in, inout, (word)&count, (word)&datatype});
}

/* Packed data need not be aligned. */
typedef long double real __attribute__((aligned(1)));
typedef long double complex plane __attribute__((aligned(1)));
typedef struct { long double value; int index; } pair;

static bool wins_tie(pair a, pair b) {
    return a.value != a.value || (a.value == b.value && a.index < b.index);
}

#define EACH(type, result) \
    for (size_t i = 0; i < count; i++) { \
        type a = ((type *)in)[i], b = ((type *)inout)[i]; \
        ((type *)inout)[i] = (result); \
    } \
    break

/* The cases are in the order of abi.LongDoubleKernel. A NaN wins, as in the other kernels. */
void methane_reduce_long_double(int kernel, word in, word inout, size_t count) {
    switch (kernel) {
    case 0: EACH(real, a + b);
    case 1: EACH(real, a * b);
    case 2: EACH(real, a < b || a != a ? a : b);
    case 3: EACH(real, a > b || a != a ? a : b);
    case 4: EACH(plane, a + b);
    case 5: EACH(plane, a * b);
    case 6: EACH(pair, a.value < b.value || wins_tie(a, b) ? a : b);
    case 7: EACH(pair, a.value > b.value || wins_tie(a, b) ? a : b);
    }
}
