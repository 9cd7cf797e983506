/* The local queries that C answers from what Go has published. They take no lock and make
 * no call that a signal handler may not, so they work there and in a forked child.
 *
 * Each returns false to leave the call to Go, which is how every error is raised. */
#pragma once
#include <pthread.h>
#include <string.h>

#include "published.h"

static inline bool put_int(word to, int64_t value) {
    if (to < FIRST_ADDRESS || value != (int)value)
        return false;
    *(int *)to = (int)value;
    return true;
}

static inline bool put_wide(word to, int64_t value) {
    if (to < FIRST_ADDRESS)
        return false;
    *(int64_t *)to = value;
    return true;
}

static inline bool put_text(word to, word length, struct text text) {
    if (to < FIRST_ADDRESS || !put_int(length, text.length))
        return false;
    memcpy((char *)to, text.start, text.length);
    ((char *)to)[text.length] = 0;
    return true;
}

/* Only Go knows whether a key that is not set is valid, or is one of the standard's. */
static inline bool put_attribute(const struct object *o, int key, word value, word flag) {
    for (int64_t i = 0; i < o->attributes.length; i++)
        if (o->attributes.at[i].key == (word)key)
            return put_int(flag, true) && put_wide(value, (int64_t)o->attributes.at[i].value);
    return false;
}

/* Answers from a record r, which `current` finds. Another thread may replace the record, and
 * Go then reuse its memory. So a copy is taken, and trusted only if the record is still there. */
#define ANSWER(name, params, type, current, answer) \
    static inline bool answer_##name params { \
        for (const struct type *found; (found = (current));) { \
            struct type r = *found; \
            atomic_thread_fence(memory_order_acquire); \
            if (found != (current)) \
                continue; \
            bool answered = (answer); \
            atomic_thread_fence(memory_order_acquire); \
            if (found == (current)) \
                return answered; \
        } \
        return false; \
    }

#define OF_PROCESS(name, params, answer) ANSWER(name, params, process, methane_published->process, answer)
#define OF(type, name, params, answer) ANSWER(name, params, type, find(methane_published->type##s, key), answer)

OF_PROCESS(Get_version, (word major, word minor),
    put_int(major, r.version) && put_int(minor, r.subversion))
OF_PROCESS(Abi_get_version, (word major, word minor),
    put_int(major, r.abi_major) && put_int(minor, r.abi_minor))
OF_PROCESS(Get_library_version, (word text, word length), put_text(text, length, r.library))

OF_PROCESS(Initialized, (word flag), put_int(flag, r.initialized))
OF_PROCESS(Finalized, (word flag), put_int(flag, r.finalized))
OF_PROCESS(Query_thread, (word level), put_int(level, r.thread_level))
OF_PROCESS(Is_thread_main, (word flag),
    r.main_thread && put_int(flag, r.main_thread == (word)pthread_self()))
OF_PROCESS(Get_processor_name, (word text, word length),
    r.host.length && put_text(text, length, r.host))

OF(comm, Comm_rank, (word key, word rank), put_int(rank, r.rank))
OF(comm, Comm_size, (word key, word size), put_int(size, r.size))
OF(comm, Comm_test_inter, (word key, word flag), put_int(flag, r.inter))
OF(comm, Comm_remote_size, (word key, word size),
    r.inter && put_int(size, r.remote_size))
OF(comm, Comm_get_name, (word key, word text, word length), put_text(text, length, r.object.name))
OF(comm, Comm_get_attr, (word key, int keyval, word value, word flag), put_attribute(&r.object, keyval, value, flag))
#define answer_Attr_get answer_Comm_get_attr

OF(group, Group_rank, (word key, word rank), put_int(rank, r.rank))
OF(group, Group_size, (word key, word size), put_int(size, r.size))

OF(datatype, Type_size, (word key, word size), put_int(size, r.size))
OF(datatype, Type_size_c, (word key, word size), put_wide(size, r.size))
OF(datatype, Type_get_extent, (word key, word lb, word extent),
    put_wide(lb, r.lower_bound) && put_wide(extent, r.extent))
OF(datatype, Type_get_true_extent, (word key, word lb, word extent),
    put_wide(lb, r.true_lower_bound) && put_wide(extent, r.true_extent))
OF(datatype, Type_get_name, (word key, word text, word length), put_text(text, length, r.object.name))
OF(datatype, Type_get_attr, (word key, int keyval, word value, word flag), put_attribute(&r.object, keyval, value, flag))
#define answer_Type_size_x answer_Type_size_c
#define answer_Type_get_extent_c answer_Type_get_extent
#define answer_Type_get_extent_x answer_Type_get_extent
#define answer_Type_get_true_extent_c answer_Type_get_true_extent
#define answer_Type_get_true_extent_x answer_Type_get_true_extent

OF(error, Error_class, (word key, word class), put_int(class, r.class))
OF(error, Error_string, (word key, word text, word length), put_text(text, length, r.text))

static inline bool answer_Get_address(word location, word address) {
    return put_wide(address, (int64_t)location);
}
