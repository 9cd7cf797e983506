/* The C half of a job in which all ranks use every kind of window. mixed_windows/main.go is the same in Go. */
#include <stdint.h>

#include "check.h"

#define T MPI_INT64_T

/* The elements of each rank's part. LONG_RUN elements follow BULK, and take several messages. */
enum { PUT = 0, SUM = 4, POSTED, LOCKED, COUNTER = 8, OWNER, REQUESTED, STRIDED = 16, BULK = 32, LONG_RUN = 40000, ALL = BULK + LONG_RUN };
enum { ALLOCATED, SHARED, USER, DYNAMIC, MOST_RANKS = 8, TURNS = 50 };

static int next, previous;
static MPI_Win w;
static int64_t *local, ones[LONG_RUN], fetched[LONG_RUN];

/* For each rank, the displacement of its first element and the step to the next. */
static int64_t places[MOST_RANKS][2];

static MPI_Aint at(int target, int element) { return places[target][0] + element * places[target][1]; }

static void make_window(int flavor) {
    static int64_t memory[ALL];
    int64_t mine[2] = {0, 1};
    MPI_Aint address;
    local = memory;
    if (flavor == ALLOCATED) {
        MPI_Win_allocate(sizeof memory, 8, MPI_INFO_NULL, WORLD, &local, &w);
    } else if (flavor == SHARED) {
        MPI_Win_allocate_shared(sizeof memory, 8, MPI_INFO_NULL, WORLD, &local, &w);
    } else if (flavor == USER) { /* with a unit that is not the size of a Go rank's elements */
        MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, &w);
        mine[1] = 8;
    } else {
        MPI_Win_create_dynamic(MPI_INFO_NULL, WORLD, &w);
        MPI_Win_attach(w, memory, sizeof memory);
        MPI_Get_address(memory, &address);
        mine[0] = address, mine[1] = 8;
    }
    memset(local, 0, sizeof memory);
    MPI_Allgather(mine, 2, T, places, 2, T, WORLD);
}

static void fences(void) {
    int64_t out[4] = {rank, rank + 10, rank + 20, rank + 30}, in[4], spread[4], bit = 1 << rank;
    MPI_Datatype alternate;
    MPI_Type_vector(4, 1, 2, T, &alternate);
    MPI_Type_commit(&alternate);
    MPI_Win_fence(0, w);
    MPI_Put(out, 4, T, next, at(next, PUT), 4, T, w);
    MPI_Put(out, 4, T, next, at(next, STRIDED), 1, alternate, w);
    for (int target = 0; target < size; target++)
        MPI_Accumulate(&bit, 1, T, target, at(target, SUM), 1, T, MPI_BOR, w);
    MPI_Win_fence(0, w);
    CHECK(local[PUT + 3] == previous + 30 && local[STRIDED + 6] == previous + 30 && local[STRIDED + 5] == 0 && local[SUM] == (1 << size) - 1);
    MPI_Get(in, 4, T, next, at(next, PUT), 4, T, w);
    MPI_Get(spread, 4, T, next, at(next, STRIDED), 1, alternate, w);
    MPI_Win_fence(MPI_MODE_NOSUCCEED, w);
    CHECK(!memcmp(in, out, sizeof out) && !memcmp(spread, out, sizeof out));
    MPI_Type_free(&alternate);
}

static void post_and_start(void) {
    MPI_Group all, origin, target;
    MPI_Win_get_group(w, &all);
    MPI_Group_incl(all, 1, &previous, &origin);
    MPI_Group_incl(all, 1, &next, &target);
    for (int64_t polls = 0; polls < 2; polls++) {
        int64_t value = 100 * (polls + 1) + rank;
        MPI_Win_post(origin, 0, w);
        MPI_Win_start(target, 0, w);
        MPI_Put(&value, 1, T, next, at(next, POSTED), 1, T, w);
        MPI_Win_complete(w);
        if (!polls)
            MPI_Win_wait(w);
        for (int done = !polls; !done;)
            MPI_Win_test(w, &done);
        CHECK(local[POSTED] == 100 * (polls + 1) + previous);
    }
}

/* An increment by a get and a put is right only if the lock excludes the other language's ranks. */
static void locks(void) {
    for (int turn = 0; turn < TURNS * size; turn++) {
        int target = turn % size;
        int64_t value;
        MPI_Win_lock(MPI_LOCK_EXCLUSIVE, target, 0, w);
        MPI_Get(&value, 1, T, target, at(target, LOCKED), 1, T, w);
        MPI_Win_flush(target, w);
        value++;
        MPI_Put(&value, 1, T, target, at(target, LOCKED), 1, T, w);
        MPI_Win_unlock(target, w);
    }
    MPI_Barrier(WORLD);
}

static void atomics(void) {
    int64_t old, none = 0, mine = rank + 1, winners;
    MPI_Win_lock_all(0, w);
    for (int turn = 0; turn < TURNS * size; turn++) {
        MPI_Fetch_and_op(ones, &old, T, turn % size, at(turn % size, COUNTER), MPI_SUM, w);
        MPI_Win_flush(turn % size, w);
        CHECK(old >= turn / size);
    }
    for (int target = 0; target < size; target++) {
        MPI_Compare_and_swap(&mine, &none, &old, T, target, at(target, OWNER), w);
        MPI_Accumulate(ones, LONG_RUN, T, target, at(target, BULK), LONG_RUN, T, MPI_SUM, w);
        MPI_Get_accumulate(ones, LONG_RUN, T, fetched, LONG_RUN, T, target, at(target, BULK), LONG_RUN, T, MPI_SUM, w);
        MPI_Win_flush_all(w);
        CHECK(fetched[0] >= 1 && fetched[LONG_RUN - 1] >= 1);
        old = old == 0;
        MPI_Allreduce(&old, &winners, 1, T, MPI_SUM, WORLD);
        CHECK(winners == 1);
    }
    MPI_Win_unlock_all(w);
}

static void requests(void) {
    int64_t value = 7, got;
    MPI_Aint place = at(next, REQUESTED);
    MPI_Request r;
    MPI_Win_lock(MPI_LOCK_SHARED, next, 0, w);
    MPI_Rput(&value, 1, T, next, place, 1, T, w, &r);
    MPI_Wait(&r, IGNORE);
    MPI_Win_flush(next, w);
    MPI_Raccumulate(&value, 1, T, next, place, 1, T, MPI_PROD, w, &r);
    MPI_Wait(&r, IGNORE);
    MPI_Rget_accumulate(&value, 1, T, &got, 1, T, next, place, 1, T, MPI_REPLACE, w, &r);
    MPI_Wait(&r, IGNORE);
    CHECK(got == 49);
    MPI_Win_flush(next, w);
    MPI_Rget(&got, 1, T, next, place, 1, T, w, &r);
    MPI_Wait(&r, IGNORE);
    CHECK(got == 7);
    MPI_Win_unlock(next, w);
}

int main(void) {
    begin();
    next = (rank + 1) % size, previous = (rank + size - 1) % size;
    for (int i = 0; i < LONG_RUN; i++)
        ones[i] = 1;
    for (int flavor = ALLOCATED; flavor <= DYNAMIC; flavor++) {
        make_window(flavor);
        fences();
        post_and_start();
        locks();
        atomics();
        requests();
        MPI_Win_fence(MPI_MODE_NOSUCCEED, w);
        CHECK(local[LOCKED] == TURNS * size && local[COUNTER] == TURNS * size && local[OWNER] != 0 && local[REQUESTED] == 7);
        for (int i = BULK; i < ALL; i++)
            CHECK(local[i] == 2 * size);
        if (flavor == SHARED) {
            int64_t *theirs;
            MPI_Aint bytes;
            int unit;
            MPI_Win_shared_query(w, next, &bytes, &unit, &theirs);
            CHECK(bytes == ALL * 8 && unit == 8 && theirs[PUT] == rank);
        }
        if (flavor == DYNAMIC)
            MPI_Win_detach(w, local);
        MPI_Win_free(&w);
    }
    return end();
}
