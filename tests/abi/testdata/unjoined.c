/* Each rank passes a bad count to collectives that no other rank ever calls. It would like to stay
 * and tell them, but so would they, and MPI_Finalize must still return. */
#include "check.h"

int main(void) {
    int value = 0, sum;
    MPI_Comm blocking, nonblocking;
    MPI_Request request;
    begin();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    for (int culprit = 0; culprit < size; culprit++) {
        MPI_Comm_dup(WORLD, &blocking);
        MPI_Comm_dup(WORLD, &nonblocking);
        if (rank == culprit) {
            CHECK(MPI_Allreduce(&value, &sum, -1, MPI_INT, MPI_SUM, blocking) == MPI_ERR_COUNT);
            CHECK(MPI_Ibcast(&value, -1, MPI_INT, 0, nonblocking, &request) == MPI_ERR_COUNT);
        }
    }
    return end();
}
