/* A duplicate has the rank, size and kind of its original, though MPI_Comm_idup gives out its handle early. */
#include "check.h"

static void describe(MPI_Comm c, int shape[4]) {
    MPI_Comm_rank(c, &shape[0]);
    MPI_Comm_size(c, &shape[1]);
    MPI_Comm_test_inter(c, &shape[2]);
    shape[3] = 0;
    if (shape[2])
        MPI_Comm_remote_size(c, &shape[3]);
}

static void duplicate(MPI_Comm original, int generations) {
    int want[4], got[4];
    MPI_Comm copy;
    MPI_Request request;
    MPI_Comm_idup(original, &copy, &request);
    MPI_Wait(&request, IGNORE);
    describe(original, want);
    describe(copy, got);
    CHECK(!memcmp(got, want, sizeof got) && got[1] > 0);
    if (generations > 1)
        duplicate(copy, generations - 1);
    MPI_Comm_free(&copy);
}

int main(void) {
    MPI_Comm side, inter;
    begin();
    MPI_Comm_split(WORLD, rank > 0, 0, &side);
    MPI_Intercomm_create(side, 0, WORLD, rank > 0 ? 0 : 1, 0, &inter);
    duplicate(MPI_COMM_SELF, 2);
    duplicate(WORLD, 2);
    duplicate(inter, 2);
    return end();
}
