#include "check.h"

static void in_place(void) {
    int all[3] = {0}, mine = 0;
    all[rank] = rank + 10;
    MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, 1, MPI_INT, WORLD);
    CHECK(all[0] == 10 && all[2] == 12);
    MPI_Scatter(all, 1, MPI_INT, rank == 1 ? MPI_IN_PLACE : &mine, 1, MPI_INT, 1, WORLD);
    CHECK(mine == (rank == 1 ? 0 : rank + 10));
    MPI_Alltoall(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, all, 1, MPI_INT, WORLD);
    CHECK(all[0] == rank + 10 && all[2] == rank + 10);
    MPI_Reduce_scatter(MPI_IN_PLACE, all, (int[]){2, 0, 1}, MPI_INT, MPI_SUM, WORLD);
    CHECK(rank == 1 || all[0] == 33);
    mine = rank + 1;
    MPI_Exscan(MPI_IN_PLACE, &mine, 1, MPI_INT, MPI_PROD, WORLD);
    CHECK(mine == (rank == 2 ? 2 : 1));
}

static void columns_and_counts(void) {
    int matrix[2][3] = {{0}}, column[2] = {rank, -rank}, mixed[3] = {0};
    MPI_Datatype strided, t, types[] = {MPI_INT, MPI_INT, MPI_INT};
    MPI_Type_vector(2, 1, 3, MPI_INT, &strided);
    MPI_Type_create_resized(strided, 0, sizeof(int), &t);
    MPI_Type_commit(&t);
    MPI_Gatherv_c(column, 2, MPI_INT, matrix, (MPI_Count[]){1, 1, 1}, (MPI_Aint[]){2, 1, 0}, t, 0, WORLD);
    CHECK(rank != 0 || (matrix[0][0] == 2 && matrix[1][0] == -2 && matrix[1][1] == -1));
    MPI_Alltoallw(&rank, (int[]){1, 1, 1}, (int[]){0, 0, 0}, types, mixed, (int[]){1, 1, 1}, (int[]){8, 4, 0}, types, WORLD);
    CHECK(mixed[0] == 2 && mixed[1] == 1);
    /* Blocks that overlap are wrong, but programs that discard the result pass them. */
    MPI_Alltoallw(&size, (int[]){1, 1, 1}, (int[]){0, 0, 0}, types, mixed, (int[]){1, 1, 1}, (int[]){0, 0, 0}, types, WORLD);
    CHECK(mixed[0] == size);
}

/* Appends digits, in every second int. */
static void append(void *in, void *inout, int *n, MPI_Datatype *type) {
    for (int i = 0; i < *n; i++) {
        int *b = (int *)inout + 2 * i, scale = 10;
        while (scale <= *b)
            scale *= 10;
        *b += ((int *)in)[2 * i] * scale;
    }
}

static void reductions(void) {
    struct { double value; int index; } pair = {rank == 1 ? 5 : 2, rank}, best;
    long double tiny = rank == 0 ? 1 : 0x1p-62L, sum;
    int digits[4] = {rank + 1, -1, 3 - rank, -1}, number[4] = {0};
    MPI_Datatype spaced;
    MPI_Op op;
    MPI_Allreduce(&pair, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
    MPI_Allreduce(&tiny, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM, WORLD);
    CHECK(best.value == 5 && best.index == 1 && sum == 1 + 0x1p-61L);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    MPI_Op_create(append, 0, &op);
    MPI_Allreduce(digits, number, 2, spaced, op, WORLD);
    CHECK(number[0] == 123 && number[1] == 0 && number[2] == 321);
    MPI_Op_free(&op);
}

static void persistent_ones_start_in_any_order(void) {
    int value, sum;
    MPI_Request r[3];
    MPI_Bcast_init(&value, 1, MPI_INT, 2, WORLD, MPI_INFO_NULL, &r[0]);
    MPI_Allreduce_init(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &r[1]);
    for (int round = 0; round < 3; round++) {
        value = rank + round, sum = 0;
        MPI_Start(&r[rank % 2]);
        MPI_Ibarrier(WORLD, &r[2]);
        MPI_Start(&r[1 - rank % 2]);
        MPI_Waitall(3, r, MPI_STATUSES_IGNORE);
        CHECK(value == 2 + round && sum == 3);
    }
    MPI_Request_free(&r[0]);
    MPI_Request_free(&r[1]);
}

static void neighbours(void) {
    int around[2] = {-1, -1}, before, after, dims[3] = {0};
    MPI_Comm line, ring;
    MPI_Cart_create(WORLD, 1, &size, (int[]){0}, 1, &line);
    MPI_Cart_shift(line, 0, 1, &before, &after);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, around, 1, MPI_INT, line);
    CHECK(before == (rank ? rank - 1 : MPI_PROC_NULL) && around[0] == rank - 1 && around[1] == (rank < 2 ? rank + 1 : -1));
    MPI_Dist_graph_create(WORLD, 1, &rank, (int[]){1}, (int[]){(rank + 1) % 3}, (int[]){rank + 7}, MPI_INFO_NULL, 0, &ring);
    MPI_Dist_graph_neighbors(ring, 1, &before, &around[0], 1, &after, &around[1]);
    CHECK(before == (rank + 2) % 3 && around[0] == before + 7 && around[1] == rank + 7);
    MPI_Dims_create(5040, 3, dims);
    CHECK(dims[0] == 21 && dims[1] == 16 && dims[2] == 15);
}

int main(void) {
    begin();
    in_place();
    columns_and_counts();
    reductions();
    persistent_ones_start_in_any_order();
    neighbours();
    return end();
}
