/* Every collective, in every form, with ranks in Go. mixed_collectives/main.go makes the same calls. */
#include <complex.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "check.h"

#define T MPI_INT64_T
enum { BLOCKING, NONBLOCKING, PERSISTENT, FORMS };
enum { MOST = 3 * 3 * 3000 };

static int form, n;
static int64_t src[MOST], dst[MOST];

/* RUN calls a collective in the present form. Element i of rank r's source is 1000 * r + i. */
#define RUN(name, nonblocking, ...) \
    do { \
        MPI_Request request; \
        for (int i = 0; i < 9 * n; i++) \
            src[i] = 1000 * rank + i, dst[i] = -1; \
        if (form == BLOCKING) \
            MPI_##name(__VA_ARGS__); \
        else if (form == NONBLOCKING) \
            MPI_##nonblocking(__VA_ARGS__, &request); \
        else \
            MPI_##name##_init(__VA_ARGS__, MPI_INFO_NULL, &request), MPI_Start(&request); \
        if (form != BLOCKING) \
            MPI_Wait(&request, IGNORE); \
        if (form == PERSISTENT) \
            MPI_Request_free(&request); \
    } while (0)

/* holds checks count elements at got: the sum of the sources of some ranks, from an index on. */
static void holds(const int64_t *got, int count, int first, int ranks, int index) {
    for (int i = 0; i < count; i++)
        CHECK(got[i] == 1000 * (ranks * first + ranks * (ranks - 1) / 2) + ranks * (index + i));
}

/* The peers have the ranks from first on in the world, and this rank is me in its own group. */
static void collectives(MPI_Comm c, int first, int peers, int me, bool inter) {
    int counts[3], places[3], own[3], bytes[3];
    MPI_Datatype types[3] = {T, T, T};
    for (int p = 0; p < 3; p++) { /* in a v form, rank p has p + 1 blocks of n */
        counts[p] = (p + 1) * n, places[p] = 3 * p * n, bytes[p] = 8 * places[p];
        own[p] = (me + 1) * n;
    }
    /* The root is rank 0 of the world, which is alone in its group of the intercommunicator. */
    bool is_root = rank == 0, is_leaf = !inter || !is_root;
    int root = inter && is_root ? MPI_ROOT : 0;

    RUN(Barrier, Ibarrier, c);
    RUN(Bcast, Ibcast, src, n, T, root, c);
    holds(src, n, 0, 1, 0);
    RUN(Reduce, Ireduce, src, dst, n, T, MPI_SUM, root, c);
    holds(dst, is_root * n, first, peers, 0);
    RUN(Allreduce, Iallreduce, src, dst, n, T, MPI_SUM, c);
    holds(dst, n, first, peers, 0);
    int each = inter ? peers * n : n; /* so that both groups' sources are as long */
    RUN(Reduce_scatter_block, Ireduce_scatter_block, src, dst, each, T, MPI_SUM, c);
    holds(dst, each, first, peers, me * each);
    int evenly[3] = {each, each, each};
    RUN(Reduce_scatter, Ireduce_scatter, src, dst, inter ? evenly : counts, T, MPI_SUM, c);
    holds(dst, inter ? each : counts[me], first, peers, inter ? me * each : me * (me + 1) / 2 * n);
    RUN(Gather, Igather, src, n, T, dst, n, T, root, c);
    for (int p = 0; is_root && p < peers; p++)
        holds(dst + p * n, n, first + p, 1, 0);
    RUN(Gatherv, Igatherv, src, counts[me], T, dst, counts, places, T, root, c);
    for (int p = 0; is_root && p < peers; p++)
        holds(dst + places[p], counts[p], first + p, 1, 0);
    RUN(Scatter, Iscatter, src, n, T, dst, n, T, root, c);
    holds(dst, is_leaf * n, 0, 1, me * n);
    RUN(Scatterv, Iscatterv, src, counts, places, T, dst, counts[me], T, root, c);
    holds(dst, is_leaf * counts[me], 0, 1, places[me]);
    RUN(Allgather, Iallgather, src, n, T, dst, n, T, c);
    for (int p = 0; p < peers; p++)
        holds(dst + p * n, n, first + p, 1, 0);
    RUN(Allgatherv, Iallgatherv, src, counts[me], T, dst, counts, places, T, c);
    for (int p = 0; p < peers; p++)
        holds(dst + places[p], counts[p], first + p, 1, 0);
    RUN(Alltoall, Ialltoall, src, n, T, dst, n, T, c);
    for (int p = 0; p < peers; p++)
        holds(dst + p * n, n, first + p, 1, me * n);
    RUN(Alltoallv, Ialltoallv, src, own, places, T, dst, counts, places, T, c);
    for (int p = 0; p < peers; p++)
        holds(dst + places[p], counts[p], first + p, 1, places[me]);
    RUN(Alltoallw, Ialltoallw, src, own, bytes, types, dst, counts, bytes, types, c);
    for (int p = 0; p < peers; p++)
        holds(dst + places[p], counts[p], first + p, 1, places[me]);
    if (inter)
        return;
    RUN(Scan, Iscan, src, dst, n, T, MPI_SUM, c);
    holds(dst, n, 0, me + 1, 0);
    RUN(Exscan, Iexscan, src, dst, n, T, MPI_SUM, c);
    holds(dst, me > 0 ? n : 0, 0, me, 0);
}

static void from_neighbours(int before, int after) {
    holds(dst, n, (rank + size - 1) % size, 1, before);
    holds(dst + n, n, (rank + 1) % size, 1, after);
}

static void neighbourhood(MPI_Comm ring) {
    int counts[2] = {n, n}, places[2] = {0, n};
    MPI_Aint bytes[2] = {0, 8 * n};
    MPI_Datatype types[2] = {T, T};
    RUN(Neighbor_allgather, Ineighbor_allgather, src, n, T, dst, n, T, ring);
    from_neighbours(0, 0);
    RUN(Neighbor_allgatherv, Ineighbor_allgatherv, src, n, T, dst, counts, places, T, ring);
    from_neighbours(0, 0);
    RUN(Neighbor_alltoall, Ineighbor_alltoall, src, n, T, dst, n, T, ring);
    from_neighbours(n, 0);
    RUN(Neighbor_alltoallv, Ineighbor_alltoallv, src, counts, places, T, dst, counts, places, T, ring);
    from_neighbours(n, 0);
    RUN(Neighbor_alltoallw, Ineighbor_alltoallw, src, counts, bytes, types, dst, counts, bytes, types, ring);
    from_neighbours(n, 0);
}

#define REDUCES(type, datatype, op, mine, want) \
    do { \
        type value = (mine); \
        MPI_Allreduce(MPI_IN_PLACE, &value, 1, datatype, op, WORLD); \
        CHECK(value == (type)(want)); \
    } while (0)

#define NUMBER(type, datatype) \
    REDUCES(type, datatype, MPI_SUM, rank + 1, size * (size + 1) / 2); \
    REDUCES(type, datatype, MPI_PROD, 2, 1 << size)

/* digits does not commute. */
static void digits(void *in, void *inout, int *count, MPI_Datatype *type) {
    for (int i = 0; i < *count && *type == T; i++) {
        int64_t *upper = (int64_t *)inout + i;
        *upper += ((int64_t *)in)[i] * (*upper < 10 ? 10 : 100);
    }
}

static void types_and_operations(void) {
    NUMBER(int8_t, MPI_INT8_T);
    NUMBER(uint8_t, MPI_UNSIGNED_CHAR);
    NUMBER(short, MPI_SHORT);
    NUMBER(uint16_t, MPI_UINT16_T);
    NUMBER(int, MPI_INT);
    NUMBER(unsigned, MPI_UNSIGNED);
    NUMBER(long, MPI_LONG);
    NUMBER(uint64_t, MPI_UINT64_T);
    NUMBER(float, MPI_FLOAT);
    NUMBER(double, MPI_DOUBLE);
    NUMBER(float complex, MPI_C_FLOAT_COMPLEX);
    NUMBER(double complex, MPI_C_DOUBLE_COMPLEX);
    REDUCES(double, MPI_DOUBLE, MPI_MAX, rank, size - 1);
    REDUCES(double, MPI_DOUBLE, MPI_MIN, rank, 0);
    REDUCES(int, MPI_INT, MPI_BAND, 8 | 1 << rank, 8);
    REDUCES(int, MPI_INT, MPI_BOR, 1 << rank, (1 << size) - 1);
    REDUCES(int, MPI_INT, MPI_BXOR, 1, size % 2);
    REDUCES(bool, MPI_C_BOOL, MPI_LAND, rank > 0, false);
    REDUCES(bool, MPI_C_BOOL, MPI_LOR, rank > 0, true);
    REDUCES(bool, MPI_C_BOOL, MPI_LXOR, true, size % 2);
    MPI_Op op;
    MPI_Op_create(digits, 0, &op);
    REDUCES(int64_t, T, op, rank + 1, size == 2 ? 12 : 123);
    MPI_Op_free(&op);

    struct particle {
        double mass;
        int32_t id, kind;
    } mine = {rank + 0.5, rank, 7}, all[3];
    MPI_Datatype particle;
    MPI_Type_create_struct(2, (int[]){1, 2}, (MPI_Aint[]){0, offsetof(struct particle, id)}, (MPI_Datatype[]){MPI_DOUBLE, MPI_INT32_T}, &particle);
    MPI_Type_commit(&particle);
    MPI_Allgather(&mine, 1, particle, all, 1, particle, WORLD);
    for (int p = 0; p < size; p++)
        CHECK(all[p].mass == p + 0.5 && all[p].id == p && all[p].kind == 7);
    MPI_Type_free(&particle);
}

int main(void) {
    MPI_Comm ring, half, inter;
    begin();
    MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &ring);
    MPI_Comm_split(WORLD, rank > 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 5, &inter);
    for (n = 1; n <= 3000; n *= 3000)
        for (form = 0; form < FORMS; form++) {
            collectives(WORLD, 0, size, rank, false);
            neighbourhood(ring);
            if (rank == 0)
                collectives(inter, 1, size - 1, 0, true);
            else
                collectives(inter, 0, 1, rank - 1, true);
        }
    types_and_operations();
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
    MPI_Comm_free(&ring);
    return end();
}
