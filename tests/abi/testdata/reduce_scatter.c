/* Only a communicator's first MPI_Reduce_scatter exchanges the counts. Later ones must still
 * survive one rank's bad argument, and notice counts that differ. */
#include "check.h"

static void good(MPI_Comm c, int round) {
    int counts[3] = {round % 3, 2, 1 + round % 2}, in[6], out[2] = {-1, -1}, first = 0;
    for (int i = 0; i < 6; i++)
        in[i] = i + rank;
    for (int i = 0; i < rank; i++)
        first += counts[i];
    CHECK(!MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, c));
    for (int i = 0; i < counts[rank]; i++)
        CHECK(out[i] == 3 * (first + i) + 3);
}

/* Rank 1's result overlaps its operands. */
static void bad(MPI_Comm c) {
    int counts[3] = {2, 2, 2}, in[6] = {0}, out[2];
    int code = MPI_Reduce_scatter(in, rank == 1 ? in + 1 : out, counts, MPI_INT, MPI_SUM, c);
    CHECK(code == (rank == 1 ? MPI_ERR_ARG : MPI_ERR_NOT_SAME));
}

int main(void) {
    begin();
    MPI_Comm c;
    MPI_Comm_dup(WORLD, &c);
    MPI_Comm_set_errhandler(c, MPI_ERRORS_RETURN);
    for (int round = 0; round < 40; round++) {
        if (round % 8 == 0)
            bad(c);
        good(c, round);
    }
    int counts[3] = {rank ? 1 : 2, rank ? 2 : 1, 1}, in[4] = {0}, out[2];
    CHECK(MPI_Reduce_scatter(in, out, counts, MPI_INT, MPI_SUM, c) == MPI_ERR_NOT_SAME);
    MPI_Comm_free(&c);
    return end();
}
