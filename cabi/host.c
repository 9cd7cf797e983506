//go:build cgo

/* Calls into the program and the C library, and the arithmetic that Go lacks. */
#include <complex.h>
#include <pthread.h>
#include <stdlib.h>

#include "process.h"

extern char **environ;

word methane_environ(void) { return (word)environ; }
word methane_thread(void) { return (word)pthread_self(); }

word methane_alloc(size_t size, size_t alignment) {
    void *memory;
    return posix_memalign(&memory, alignment, size ? size : 1) ? 0 : (word)memory;
}

/* A callback may call MPI, so for its duration the thread is back in the program.
 * Every call of a function of the program's goes through this. */
#define CALL_BACK(call) \
    ({ \
        bool was_inside = methane_place == IN_LIBRARY; \
        if (was_inside) \
            methane_place = IN_PROGRAM; \
        int code = call; \
        if (was_inside) \
            methane_place = IN_LIBRARY; \
        code; \
    })

struct copied methane_copy_attr(word function, word object, int key, word state, word value) {
    struct copied r = {0};
    r.code = CALL_BACK(((int (*)(word, int, word, word, word *, int *))function)(object, key, state, value, &r.value, &r.keep));
    return r;
}

int methane_delete_attr(word function, word object, int key, word state, word value) {
    return CALL_BACK(((int (*)(word, int, word, word))function)(object, key, value, state));
}

int methane_query_request(word function, word state, void *status) {
    return CALL_BACK(((int (*)(word, void *))function)(state, status));
}

int methane_free_request(word function, word state) {
    return CALL_BACK(((int (*)(word))function)(state));
}

int methane_cancel_request(word function, word state, bool completed) {
    return CALL_BACK(((int (*)(word, int))function)(state, completed));
}

int methane_file_extent(word function, word datatype, int64_t *extent, word state) {
    return CALL_BACK(((int (*)(word, int64_t *, word))function)(datatype, extent, state));
}

/* A function that takes an int reads the low half of the same register. */
int methane_convert(word function, word memory, word datatype, int64_t items, void *stored, word state) {
    return CALL_BACK(((int (*)(word, word, int64_t, void *, int64_t, word))function)(memory, datatype, items, stored, 0, state));
}

/* The count fits an int and both processors are little-endian, so it serves either kind of function. */
void methane_reduce(word function, word in, word inout, int64_t count, word datatype) {
    CALL_BACK((((void (*)(word, word, int64_t *, word *))function)(in, inout, &count, &datatype), 0));
}

/* Packed data need not be aligned. */
typedef long double real __attribute__((aligned(1)));
typedef long double complex plane __attribute__((aligned(1)));
typedef struct { long double value; int index; } pair;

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
    case 6: EACH(pair, a.value < b.value || a.value != a.value || (a.value == b.value && a.index < b.index) ? a : b);
    case 7: EACH(pair, a.value > b.value || a.value != a.value || (a.value == b.value && a.index < b.index) ? a : b);
    }
}
