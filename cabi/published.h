/* What Go has published for C to read. internal/published has the same layouts. */
#pragma once
#include <stdatomic.h>

#include "host.h"

struct text { const char *start; int64_t length; };

struct process {
    int64_t version, subversion, abi_major, abi_minor;
    int64_t initialized, finalized, thread_level;
    word main_thread;
    int64_t rank, launcher;
    struct text library, host, abort_request;
};
struct comm { word key; int64_t rank, size, inter, remote_size; struct text name; };
struct group { word key; int64_t rank, size; };
struct datatype { word key; int64_t size, lower_bound, extent; };
struct error { word key; int64_t class; struct text text; };

enum { CHUNK = 4096 };
typedef const void *_Atomic slot;
typedef slot *_Atomic table[CHUNK];

struct published {
    const struct process *_Atomic process;
    table comms, groups, datatypes, errors;
};

extern struct published *methane_published;

/* Returns the record for a handle or a code, or null. */
static inline const void *find(table t, word key) {
    slot *chunk = t[key / CHUNK % CHUNK];
    const word *record = chunk ? chunk[key % CHUNK] : NULL;
    return record && *record == key ? record : NULL;
}
