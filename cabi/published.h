/* What Go has published for C to read. internal/published has the same layouts. */
#pragma once
#include <stdatomic.h>

#include "process.h"

struct text { const char *start; int64_t length; };

#define SLICE(type) struct { const type *at; int64_t length, capacity; }

struct attribute { word key, value; };
struct object { struct text name; SLICE(struct attribute) attributes; };
struct dim { int64_t size; bool periodic; };

struct process {
    int64_t version, subversion, abi_major, abi_minor;
    int64_t initialized, finalized, thread_level;
    word main_thread;
    int64_t rank, launcher;
    struct text library, host, abort_request;
};
struct comm { word key; int64_t rank, size, inter, remote_size, topology; SLICE(struct dim) grid; struct object object; };
struct group { word key; int64_t rank, size; };
struct datatype { word key; int64_t size, lower_bound, extent, true_lower_bound, true_extent; struct object object; };
struct error { word key; int64_t class; struct text text; };

struct target { char *base; word size, unit; _Atomic uint32_t *epoch; _Atomic uint64_t *atomic_lines; word slice[2]; };
struct window {
    word key;
    _Atomic uint64_t *state;
    uint64_t opens_all, fenced, opens_one, locks;
    const struct target *targets;
    word ranks;
};

enum { KNOWN_REQUESTS = 1024 };
struct known_request { word key; const uint8_t *state; const uint64_t *generation; uint64_t was; };
struct quiet {
    _Atomic uint32_t *lock;
    const struct { _Atomic uint64_t *at; uint64_t value; } *words;
    int64_t word_count, word_room;
    bool no_messages;
    struct known_request requests[KNOWN_REQUESTS];
};

enum { PREDEFINED = 1024 };
struct scalar { uint8_t size; bool is_word; };

enum { CHUNK = 4096 };
typedef const void *_Atomic slot;
typedef slot *_Atomic table[CHUNK];

struct published {
    const struct process *_Atomic process;
    const struct quiet *_Atomic quiet;
    _Atomic uint32_t callbacks_due;
    word sent;
    struct scalar scalars[PREDEFINED];
    table comms, groups, datatypes, errors, windows;
};

extern struct published *methane_published;

/* Whether a call that communicates may be made without entering Go. */
static inline bool may_stay_in_c(void) { return methane_place == IN_PROGRAM && !methane_published->callbacks_due; }

/* Returns a size of 0 for any other type. */
static inline struct scalar scalar_of(word datatype) {
    return methane_published->scalars[datatype < PREDEFINED ? datatype : 0];
}

/* Returns the size of so many scalars, or -1 for any other type, or a count that is bad or huge. */
static inline int64_t bytes_of(int64_t count, word datatype) {
    int64_t size = scalar_of(datatype).size;
    return size && count >= 0 && count <= INT32_MAX ? count * size : -1;
}

/* Returns the record for a handle or a code, or null. */
static inline const void *find(table t, word key) {
    slot *chunk = t[key / CHUNK % CHUNK];
    const word *record = chunk ? chunk[key % CHUNK] : NULL;
    return record && *record == key ? record : NULL;
}
