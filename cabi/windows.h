/* The one-sided calls that C makes itself, on a window that Go has published as mapped; see
 * core/rma/view.go. Each returns false to leave the call to Go, which is how every error is raised. */
#pragma once
#include <string.h>

#include "process.h"
#include "published.h"

enum { OP_SUM = 0x21, LINE = 64 };

/* Above this, the way into Go is nothing beside the copy, and Go's is the better. */
enum { LONGEST_COPY = 32 << 10 };

static inline const struct window *window_of(word handle) {
    return may_stay_in_c() ? find(methane_published->windows, handle) : NULL;
}

/* Returns a target that an epoch has opened, or null. */
static inline const struct target *open_target(const struct window *w, word rank) {
    if (!w || rank >= w->ranks)
        return NULL;
    const struct target *t = &w->targets[rank];
    uint64_t state = *w->state;
    return state & w->opens_all || state == w->fenced || *t->epoch >= w->opens_one ? t : NULL;
}

/* Returns the memory of so many bytes at a target, or null if they are not all within its part. */
static inline char *reach(const struct target *t, word disp, word bytes) {
    return t && (disp | t->unit) < 1u << 31 && disp * t->unit + bytes <= t->size ? t->base + disp * t->unit : NULL;
}

static inline bool copy(bool put, word origin, word count, word type,
                        word rank, word disp, word target_count, word target_type, word window) {
    word bytes = count * scalar_of(type).size;
    if (origin < FIRST_ADDRESS || count > LONGEST_COPY || bytes - 1 >= LONGEST_COPY ||
        count != target_count || type != target_type)
        return false;
    char *memory = reach(open_target(window_of(window), rank), disp, bytes);
    if (memory)
        memmove(put ? memory : (char *)origin, put ? (char *)origin : memory, bytes);
    return memory;
}

#define answer_Put(...) copy(true, __VA_ARGS__)
#define answer_Get(...) copy(false, __VA_ARGS__)
#define answer_Put_c answer_Put
#define answer_Get_c answer_Get

/* Returns an integer of 4 or 8 bytes that atomic instructions alone may change; see core/rma/shm/atomic.go. */
static inline void *atomic_word(word type, word rank, word disp, word window) {
    const struct target *t = open_target(window_of(window), rank);
    struct scalar s = scalar_of(type);
    char *at = reach(t, disp, s.size);
    if (!at || !s.is_word || (word)at % s.size)
        return NULL;
    word line = (at - t->base) / LINE;
    return t->atomic_lines[line / 64] >> line % 64 & 1 ? at : NULL;
}

/* The origin's elements may have any alignment. */
typedef uint32_t loose32 __attribute__((aligned(1), may_alias));
typedef uint64_t loose64 __attribute__((aligned(1), may_alias));

static inline bool answer_Fetch_and_op(word operand, word result, word type, word rank, word disp, word op, word window) {
    void *at = atomic_word(type, rank, disp, window);
    if (!at || op != OP_SUM || operand < FIRST_ADDRESS || result < FIRST_ADDRESS)
        return false;
    if (scalar_of(type).size == 8)
        *(loose64 *)result = atomic_fetch_add((_Atomic uint64_t *)at, *(loose64 *)operand);
    else
        *(loose32 *)result = atomic_fetch_add((_Atomic uint32_t *)at, *(loose32 *)operand);
    return true;
}

#define SWAP(bits) do { \
        uint##bits##_t found = *(loose##bits *)expected; \
        atomic_compare_exchange_strong((_Atomic uint##bits##_t *)at, &found, *(loose##bits *)next); \
        *(loose##bits *)result = found; \
    } while (0)

static inline bool answer_Compare_and_swap(word next, word expected, word result, word type, word rank, word disp, word window) {
    void *at = atomic_word(type, rank, disp, window);
    if (!at || next < FIRST_ADDRESS || expected < FIRST_ADDRESS || result < FIRST_ADDRESS)
        return false;
    if (scalar_of(type).size == 8)
        SWAP(64);
    else
        SWAP(32);
    return true;
}

/* Every access to a mapped window is complete when its call returns, but for the order of its stores. */
static inline bool flush(const struct window *w) {
    if (!w || !(*w->state & w->locks))
        return false;
    atomic_thread_fence(memory_order_seq_cst);
    return true;
}

static inline bool answer_Win_flush_all(word window) { return flush(window_of(window)); }

static inline bool answer_Win_flush(word rank, word window) {
    const struct window *w = window_of(window);
    return open_target(w, rank) && flush(w);
}

#define answer_Win_flush_local answer_Win_flush
#define answer_Win_flush_local_all answer_Win_flush_all
