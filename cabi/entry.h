/* How an MPI function is defined. */
#pragma once
#include "host.h"

/* The words of a front.Frame that come before the arguments. */
enum { HANDLER, OBJECT, CODE, ENTRY_NUMBER, LARGE, FRAME_HEAD };

int methane_enter(word *frame);

/* The functions' names, by entry number. */
extern const char *const methane_names[];

/* A profiling library overrides the weak MPI_ name, and calls the PMPI_ one. */
#define EXPORT(result, name, params) \
    __attribute__((visibility("default"), weak, alias("PMPI_" #name))) result MPI_##name params; \
    __attribute__((visibility("default"))) result PMPI_##name params

#define ENTRY(name, params, ...) \
    EXPORT(int, name, params) { \
        word frame[] = {0, 0, 0, __VA_ARGS__}; \
        return methane_enter(frame); \
    }

/* A function that C answers, if it can. */
#define QUERY(name, params, entry, large, ...) \
    EXPORT(int, name, params) { \
        if (answer_##name(__VA_ARGS__)) \
            return 0; \
        word frame[] = {0, 0, 0, entry, large, __VA_ARGS__}; \
        return methane_enter(frame); \
    }
