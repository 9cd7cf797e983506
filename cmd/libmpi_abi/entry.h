/* How an MPI function is defined. */
#include "host.h"

/* The words of a front.Frame that come before the arguments. */
enum { HANDLER, OBJECT, CODE, ENTRY_NUMBER, LARGE, FRAME_HEAD };

int methane_enter(word *frame);

/* A profiling library overrides the weak MPI_ name, and calls the PMPI_ one. */
#define EXPORT(result, name, params) \
    __attribute__((visibility("default"), weak, alias("PMPI_" #name))) result MPI_##name params; \
    __attribute__((visibility("default"))) result PMPI_##name params

#define ENTRY(name, params, ...) \
    EXPORT(int, name, params) { \
        word frame[] = {0, 0, 0, __VA_ARGS__}; \
        return methane_enter(frame); \
    }

/* Libraries ask a predefined type's size for each element that they touch, so Go publishes
 * the answers. Anything else, and so every error, takes the usual way. */
#define SIZE_ENTRY(name, params, ...) \
    EXPORT(int, name, params) { \
        if (a < PREDEFINED && methane_sizes[a] && b >= FIRST_ADDRESS) { \
            *(int *)b = methane_sizes[a]; \
            return 0; \
        } \
        word frame[] = {0, 0, 0, __VA_ARGS__}; \
        return methane_enter(frame); \
    }
