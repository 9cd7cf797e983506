/* No case of cabi/gen -calls allocates on Go's heap. One that does is printed with the lines that allocate. */
#include "calls_gen.h"
#include "check.h"

/* From allocations/count.go. */
int64_t allocations(void);
void startTracing(void), stopTracing(int32_t rank, int64_t least);

/* Pools fill in the first batches, and the runtime's own goroutines allocate now and then. */
enum { CALLS = 500, BATCHES = 5, TOLERATED = CALLS / 100 };

/* The allocations of the rank that makes more, in the first clean batch or else the last. */
static int64_t count(const struct call *call) {
    int64_t made = INT64_MAX;
    for (int i = 0; i < BATCHES && made > TOLERATED; i++) {
        made = -allocations();
        call->repeat(CALLS);
        made += allocations();
        MPI_Allreduce(MPI_IN_PLACE, &made, 1, MPI_INT64_T, MPI_MAX, WORLD);
    }
    return made;
}

static void explain(const struct call *call, int64_t made) {
    if (rank == 0)
        printf("MPI_%s, %zu bytes%s: %.2f allocations a call\n", call->name, elements * sizeof *in,
               win == created ? " of user memory" : "", (double)made / CALLS);
    fflush(stdout);
    startTracing();
    call->repeat(CALLS);
    stopTracing(rank, TOLERATED);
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
        if (is_clean(call, 1, allocated) && is_clean(call, MOST_ELEMENTS, allocated) && is_clean(call, 1, created))
            is_clean(call, MOST_ELEMENTS, created);
    }
    close_fixture();
    return end();
}
