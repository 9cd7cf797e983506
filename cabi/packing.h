/* Packing of predefined scalar types, which is a plain copy that C makes itself.
 * Each returns false to leave the call to Go, which is how every error is raised. */
#pragma once
#include "queries.h"

/* Returns -1 if Go has to say. */
static inline int64_t packed_bytes(int64_t count, word datatype, word comm) {
    return find(methane_published->comms, comm) ? bytes_of(count, datatype) : -1;
}

/* Copies between the program's data and a position in a packing buffer. Returns the next position, or -1. */
static inline int64_t copy_packed(bool packs, word data, int64_t bytes, word buffer, int64_t size, int64_t at) {
    if (bytes < 0 || data < FIRST_ADDRESS || buffer < FIRST_ADDRESS || at < 0 || at > size || bytes > size - at)
        return -1;
    memmove((void *)(packs ? buffer + at : data), (const void *)(packs ? data : buffer + at), bytes);
    return at + bytes;
}

#define PACKING(suffix, integer, put) \
    static inline bool move_packed##suffix(bool packs, word data, int64_t bytes, word buffer, integer size, word position) { \
        if (position < FIRST_ADDRESS) \
            return false; \
        int64_t next = copy_packed(packs, data, bytes, buffer, size, *(integer *)position); \
        return next >= 0 && put(position, next); \
    } \
    static inline bool answer_Pack##suffix(word in, integer count, word datatype, word out, integer size, \
                                           word position, word comm) { \
        return move_packed##suffix(true, in, packed_bytes(count, datatype, comm), out, size, position); \
    } \
    static inline bool answer_Unpack##suffix(word in, integer size, word position, word out, integer count, \
                                             word datatype, word comm) { \
        return move_packed##suffix(false, out, packed_bytes(count, datatype, comm), in, size, position); \
    } \
    static inline bool answer_Pack_size##suffix(integer count, word datatype, word comm, word size) { \
        int64_t bytes = packed_bytes(count, datatype, comm); \
        return bytes >= 0 && put(size, bytes); \
    }

PACKING(, int, put_int)
PACKING(_c, int64_t, put_wide)
