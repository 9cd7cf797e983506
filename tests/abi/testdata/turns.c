/* A collective with a bad argument on one rank keeps its turn: the ranks that needed that one
   get an error, the others the right data, and the communicator stays usable. */
#include "check.h"

enum { LONG = 100000 };
static int in[3 * LONG], out[3 * LONG], step;

static void check_usable(void) {
    int mine = ++step * (rank + 1), sum = 0;
    CHECK(MPI_Allreduce(&mine, &sum, 1, MPI_INT, MPI_SUM, WORLD) == MPI_SUCCESS);
    CHECK(sum == step * size * (size + 1) / 2);
}

/* An error is MPI_ERR_NOT_SAME wherever the arguments were good. */
static void check_all_fail(int error, int culprit, int class) {
    CHECK(error == (rank == culprit ? class : MPI_ERR_NOT_SAME));
    check_usable();
}

static int wait_for(int error, MPI_Request *request) { return error ? error : MPI_Wait(request, IGNORE); }

static void try_blocking(int culprit, int n) {
    int bad = rank == culprit, counts[] = {n, n, n}, places[] = {0, n, 2 * n};
    check_all_fail(MPI_Allreduce(out, in, bad ? -1 : n, MPI_INT, MPI_SUM, WORLD), culprit, MPI_ERR_COUNT);
    check_all_fail(MPI_Allreduce(out, in, n, MPI_INT, bad ? MPI_OP_NULL : MPI_SUM, WORLD), culprit, MPI_ERR_OP);
    check_all_fail(MPI_Allgather(out, n, MPI_INT, in, n - bad, MPI_INT, WORLD), culprit, MPI_ERR_COUNT);
    check_all_fail(MPI_Alltoall(out, n, bad ? MPI_DATATYPE_NULL : MPI_INT, in, n, MPI_INT, WORLD), culprit, MPI_ERR_TYPE);
    check_all_fail(MPI_Allgatherv(out, n - bad, MPI_INT, in, counts, places, MPI_INT, WORLD), culprit, MPI_ERR_COUNT);
    check_all_fail(MPI_Bcast(out, n, MPI_INT, bad ? size : culprit, WORLD), culprit, MPI_ERR_ROOT);
}

static void try_rooted(int culprit) {
    int bad = rank == culprit, root = (culprit + 1) % size, word = rank == root ? step : -1;
    CHECK(MPI_Bcast(&word, bad ? -1 : 1, MPI_INT, root, WORLD) == (bad ? MPI_ERR_COUNT : MPI_SUCCESS));
    CHECK(word == (bad ? -1 : step));
    check_usable();
    int error = MPI_Gather(out, bad ? -1 : 1, MPI_INT, in, 1, MPI_INT, root, WORLD);
    CHECK(error == (bad ? MPI_ERR_COUNT : rank == root ? MPI_ERR_NOT_SAME : MPI_SUCCESS));
    check_usable();
}

static void try_requests(int culprit, int n) {
    int bad = rank == culprit;
    MPI_Request request;
    int error = MPI_Iallreduce(out, in, bad ? -1 : n, MPI_INT, MPI_SUM, WORLD, &request);
    check_all_fail(wait_for(error, &request), culprit, MPI_ERR_COUNT);
    error = MPI_Iallgather(out, n, MPI_INT, in, n - bad, MPI_INT, WORLD, &request);
    check_all_fail(wait_for(error, &request), culprit, MPI_ERR_COUNT);
    error = MPI_Ibarrier(WORLD, bad ? NULL : &request);
    check_all_fail(wait_for(error, &request), culprit, MPI_ERR_ARG);

    error = MPI_Allreduce_init(out, in, bad ? -1 : n, MPI_INT, MPI_SUM, WORLD, MPI_INFO_NULL, &request);
    if (!error) {
        error = wait_for(MPI_Start(&request), &request);
        MPI_Request_free(&request);
    }
    check_all_fail(error, culprit, MPI_ERR_COUNT);
    CHECK(MPI_Barrier_init(WORLD, MPI_INFO_NULL, &request) == MPI_SUCCESS);
    CHECK(wait_for(MPI_Start(&request), &request) == MPI_SUCCESS);
    MPI_Request_free(&request);
}

int main(void) {
    begin();
    CHECK(size == 3);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int culprit = 0; culprit < size; culprit++) {
        try_rooted(culprit);
        for (int n = 2; n <= LONG; n += LONG - 2) {
            try_blocking(culprit, n);
            try_requests(culprit, n);
        }
    }
    return end();
}
