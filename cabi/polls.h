/* The tests, probes and waits that C answers from what Go has published; see ch4/quiet.go.
 * Each returns false to leave the call to Go, which is how every error is raised. */
#pragma once
#include "process.h"
#include "statuses.h"

enum { REQUEST_NULL = 0x180, ANY_SOURCE = -1, ANY_TAG = -2, UNDEFINED = -32766, OP_DONE = 1 };

/* Takes the device's lock if that is marked as quiet, and returns the mark, or else 0. */
static inline uint32_t lock_if_quiet(const struct quiet *q) {
    if (!q || methane_place != IN_PROGRAM)
        return 0;
    uint32_t mark = atomic_load_explicit(q->lock, memory_order_relaxed);
    if (!mark || mark & 1)
        return 0;
    methane_place = IN_LIBRARY;
    if (atomic_compare_exchange_strong(q->lock, &mark, 1))
        return mark;
    methane_place = IN_PROGRAM;
    return 0;
}

static inline bool nothing_has_arrived(const struct quiet *q) {
    for (int64_t i = 0; i < q->word_count; i++)
        if (atomic_load_explicit(q->words[i].at, memory_order_relaxed) != q->words[i].value)
            return false;
    return true;
}

/* Returns whether a poll would do nothing, and a condition on q holds. */
#define RETURN_IF_QUIET(condition) \
    const struct quiet *q = methane_published->quiet; \
    uint32_t mark = lock_if_quiet(q); \
    if (!mark) \
        return false; \
    bool holds = nothing_has_arrived(q) && (condition); \
    atomic_store_explicit(q->lock, holds ? mark - 2 : 0, memory_order_release); \
    atomic_signal_fence(memory_order_seq_cst); \
    methane_place = IN_PROGRAM; \
    return holds

static inline bool is_unfinished(const struct quiet *q, word handle) {
    const struct known_request *r = &q->requests[handle % KNOWN_REQUESTS];
    return r->key == handle && r->state && *r->generation == r->was && *r->state > OP_DONE;
}

/* Whether some request of a list is unfinished, and with every, all that are not null. */
static inline bool are_unfinished(const struct quiet *q, const word *handles, int64_t n, bool every) {
    bool some = false;
    for (int64_t i = 0; i < n && (every || !some); i++)
        if (is_unfinished(q, handles[i]))
            some = true;
        else if (every && handles[i] != REQUEST_NULL)
            return false;
    return some;
}

static inline bool test_in_vain(word handles, word count, bool every) {
    if (handles < FIRST_ADDRESS)
        return false;
    RETURN_IF_QUIET(are_unfinished(q, (const word *)handles, (int)count, every));
}

static inline bool probe_in_vain(word source, word tag, word comm) {
    const struct comm *c = find(methane_published->comms, comm);
    if (!c || (int)source < ANY_SOURCE || (int)source >= c->remote_size || ((int)tag < 0 && (int)tag != ANY_TAG))
        return false;
    RETURN_IF_QUIET(q->no_messages);
}

/* Collects a list of null requests and of sends that were complete at once. */
static inline bool collect_sent(word list, word count, word statuses) {
    word *handles = (word *)list;
    if (list < FIRST_ADDRESS || (int)count <= 0 || !may_stay_in_c())
        return false;
    for (int i = 0; i < (int)count; i++)
        if (handles[i] != methane_published->sent && handles[i] != REQUEST_NULL)
            return false;
    for (int i = 0; i < (int)count; i++) {
        if (statuses >= FIRST_ADDRESS) {
            struct status *s = (struct status *)statuses + i;
            *s = (struct status){ANY_SOURCE, ANY_TAG, handles[i] == REQUEST_NULL ? 0 : s->error};
        }
        handles[i] = REQUEST_NULL;
    }
    return true;
}

static inline bool answer_Wait(word request, word status) { return collect_sent(request, 1, status); }

static inline bool answer_Waitall(word count, word requests, word statuses) {
    return collect_sent(requests, count, statuses);
}

static inline bool answer_Testall(word count, word requests, word flag, word statuses) {
    if (flag < FIRST_ADDRESS)
        return false;
    if (test_in_vain(requests, count, false))
        return put_int(flag, false);
    return collect_sent(requests, count, statuses) && put_int(flag, true);
}

static inline bool answer_Test(word request, word flag, word status) {
    return answer_Testall(1, request, flag, status);
}

static inline bool answer_Testany(word count, word requests, word index, word flag, word status) {
    return test_in_vain(requests, count, true) && put_int(index, UNDEFINED) && put_int(flag, false);
}

static inline bool answer_Testsome(word count, word requests, word ended, word indices, word statuses) {
    return indices >= FIRST_ADDRESS && test_in_vain(requests, count, true) && put_int(ended, 0);
}

static inline bool answer_Request_get_status(word request, word flag, word status) {
    return test_in_vain((word)&request, 1, true) && put_int(flag, false);
}

static inline bool answer_Iprobe(word source, word tag, word comm, word flag, word status) {
    return probe_in_vain(source, tag, comm) && put_int(flag, false);
}

static inline bool answer_Improbe(word source, word tag, word comm, word flag, word message, word status) {
    enum { MESSAGE_NULL = 0x128 };
    return probe_in_vain(source, tag, comm) && put_int(flag, false) && put_wide(message, MESSAGE_NULL);
}
