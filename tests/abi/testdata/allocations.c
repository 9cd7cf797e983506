/* No case of cabi/gen -calls allocates on Go's heap. One that does is printed with the lines that allocate. */
#include <fnmatch.h>
#include <pthread.h>

#include "calls_gen.h"
#include "check.h"

/* From allocations/count.go. */
void countAllocations(int64_t *), startTracing(int64_t *), stopTracing(int64_t *least);

/* A thread that has called MPI is in Go already, and entering another way would itself allocate. */
static int64_t on_other_thread(void (*function)(int64_t *), int64_t value) {
    pthread_t thread;
    CHECK(!pthread_create(&thread, NULL, (void *(*)(void *))(void *)function, &value));
    pthread_join(thread, NULL);
    return value;
}

/* These run on a goroutine, so that the program need not wait for the file system. Starting and
 * waking that takes far longer than its allocations do. */
static const char *const exempt[] = {"File_iread*", "File_iwrite*", "File_*_begin*", "File_*_end", NULL};

static int is_exempt(const struct call *call) {
    const char *const *pattern = exempt;
    while (*pattern && fnmatch(*pattern, call->name, 0))
        pattern++;
    return *pattern != NULL;
}

/* Pools fill in the first batches, and timers allocate now and then. So one
 * clean batch is enough. A call that allocates even one time in 50 never has one. */
enum { CALLS = 300, BATCHES = 12, TOLERATED = CALLS / 100 };

/* The allocations of the rank that makes more, in the first clean batch or else the last. */
static int64_t count(const struct call *call) {
    int64_t made = INT64_MAX;
    for (int i = 0; i < BATCHES && made > TOLERATED; i++) {
        made = -on_other_thread(countAllocations, 0);
        call->repeat(CALLS);
        made += on_other_thread(countAllocations, 0);
        MPI_Allreduce(MPI_IN_PLACE, &made, 1, MPI_INT64_T, MPI_MAX, WORLD);
    }
    return made;
}

static void explain(const struct call *call, int64_t made) {
    if (rank == 0)
        printf("MPI_%s, %zu bytes%s: %.2f allocations a call\n", call->name, elements * sizeof *in,
               win == created ? " of user memory" : "", (double)made / CALLS);
    fflush(stdout);
    on_other_thread(startTracing, 0);
    call->repeat(CALLS);
    on_other_thread(stopTracing, TOLERATED);
    MPI_Barrier(WORLD);
}

static int is_clean(const struct call *call, int length, MPI_Win window) {
    elements = length, win = window;
    call->before();
    int64_t made = count(call);
    if (made > TOLERATED)
        explain(call, made);
    call->after();
    return made <= TOLERATED;
}

int main(void) {
    begin();
    open_fixture();
    for (const struct call *call = calls; call->name; call++) {
        CHECK(is_available(call));
        if (is_exempt(call))
            continue;
        if (is_clean(call, 1, allocated) && is_clean(call, MOST_ELEMENTS, allocated) && is_clean(call, 1, created))
            is_clean(call, MOST_ELEMENTS, created);
    }
    close_fixture();
    return end();
}
