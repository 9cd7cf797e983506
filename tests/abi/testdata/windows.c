#include "check.h"

static int next, previous;

static void fences_on_own_memory(void) {
    int memory[4] = {0}, got, flag, *unit;
    MPI_Datatype alternate;
    MPI_Win w;
    MPI_Type_vector(2, 1, 2, MPI_INT, &alternate);
    MPI_Type_commit(&alternate);
    MPI_Win_create(memory, sizeof memory, sizeof(int), MPI_INFO_NULL, WORLD, &w);
    MPI_Win_set_errhandler(w, MPI_ERRORS_RETURN);
    CHECK(MPI_Put(&rank, 1, MPI_INT, next, 0, 1, MPI_INT, w) == MPI_ERR_RMA_SYNC);
    MPI_Win_fence(0, w);
    CHECK(MPI_Put(&rank, 1, MPI_INT, next, 4, 1, MPI_INT, w) == MPI_ERR_RMA_RANGE);
    int pair[2] = {rank, rank + 10};
    MPI_Put(pair, 2, MPI_INT, next, 1, 1, alternate, w);
    MPI_Win_fence(0, w);
    MPI_Get(&got, 1, MPI_INT, next, 3, 1, MPI_INT, w);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w);
    MPI_Win_get_attr(w, MPI_WIN_DISP_UNIT, &unit, &flag);
    CHECK(memory[1] == previous && memory[2] == 0 && got == rank + 10 && flag && *unit == sizeof(int));
    MPI_Win_free(&w);
}

static void atomics(void) {
    struct state { long counter, owner; long double sum; struct { short value; int index; } best; } *s, all;
    long one = 1, none = 0, mine = rank + 1, old;
    long double half = 0.5L;
    MPI_Request r;
    MPI_Win w;
    MPI_Win_allocate(sizeof *s, 1, MPI_INFO_NULL, WORLD, &s, &w);
    memset(s, 0, sizeof *s);
    MPI_Barrier(WORLD);
    MPI_Win_lock_all(0, w);
    for (int i = 0; i < 100; i++) {
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, 0, MPI_SUM, w);
        MPI_Win_flush(0, w);
        CHECK(old >= i);
    }
    all.best.value = rank == 1 ? 9 : 4, all.best.index = rank;
    MPI_Compare_and_swap(&mine, &none, &old, MPI_LONG, 0, 8, w);
    MPI_Accumulate(&half, 1, MPI_LONG_DOUBLE, 0, 16, 1, MPI_LONG_DOUBLE, MPI_SUM, w);
    MPI_Accumulate(&all.best, 1, MPI_SHORT_INT, 0, 32, 1, MPI_SHORT_INT, MPI_MAXLOC, w);
    MPI_Win_flush_all(w);
    MPI_Barrier(WORLD);
    MPI_Rget(&all, sizeof all, MPI_BYTE, 0, 0, sizeof all, MPI_BYTE, w, &r);
    MPI_Wait(&r, IGNORE);
    CHECK(all.counter == 300 && all.owner == (old ? old : mine) && all.sum == 1.5L && all.best.value == 9 && all.best.index == 1);
    MPI_Win_unlock_all(w);
    MPI_Win_free(&w);
}

/* Short sums and long ones, at any alignment, exclude each other. */
#define SUMS(type, datatype) do { \
        enum { N = 33000, ROUNDS = 20 }; \
        static const int counts[] = {1, 2, 17, 163, N}; \
        static type ones[N], old[N], now[N]; \
        char *part; \
        MPI_Win w; \
        for (int i = 0; i < N; i++) ones[i] = 1; \
        MPI_Win_allocate(1 + sizeof now, 1, MPI_INFO_NULL, WORLD, &part, &w); \
        MPI_Win_fence(0, w); \
        for (int i = 0; i < 5 * ROUNDS; i++) { \
            int n = counts[i % 5]; \
            MPI_Accumulate(ones, n, datatype, 0, 1, n, datatype, MPI_SUM, w); \
        } \
        MPI_Win_fence(0, w); \
        if (rank == 1) MPI_Get_accumulate(ones, 17, datatype, old, 17, datatype, 0, 1, 17, datatype, MPI_SUM, w); \
        MPI_Win_fence(0, w); \
        memcpy(now, part + 1, sizeof now); \
        for (int i = 0; i < N; i++) { \
            int want = 3 * ROUNDS * (1 + (i < 163) + (i < 17) + (i < 2) + (i < 1)); \
            CHECK(rank != 0 || now[i] == (type)(want + (i < 17))); \
            CHECK(rank != 1 || i >= 17 || old[i] == (type)want); \
        } \
        MPI_Win_free(&w); \
    } while (0)

static void sums(void) {
    SUMS(unsigned char, MPI_UNSIGNED_CHAR);
    SUMS(short, MPI_SHORT);
    SUMS(int, MPI_INT);
    SUMS(long, MPI_LONG);
    SUMS(float, MPI_FLOAT);
    SUMS(double, MPI_DOUBLE);
}

static void attached_memory_between_partners(void) {
    int memory = -1;
    MPI_Aint addresses[3];
    MPI_Group all, origin, target;
    MPI_Win w;
    MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w);
    MPI_Win_attach(w, &memory, sizeof memory);
    MPI_Get_address(&memory, &addresses[rank]);
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_AINT, addresses, 1, MPI_AINT, WORLD);
    MPI_Win_get_group(w, &all);
    MPI_Group_incl(all, 1, &previous, &origin);
    MPI_Group_incl(all, 1, &next, &target);
    MPI_Win_post(origin, 0, w);
    MPI_Win_start(target, 0, w);
    MPI_Put(&rank, 1, MPI_INT, next, addresses[next], 1, MPI_INT, w);
    MPI_Win_complete(w);
    MPI_Win_wait(w);
    CHECK(memory == previous);
    MPI_Win_detach(w, &memory);
    MPI_Win_free(&w);
}

int main(void) {
    begin();
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    fences_on_own_memory();
    atomics();
    sums();
    attached_memory_between_partners();
    return end();
}
