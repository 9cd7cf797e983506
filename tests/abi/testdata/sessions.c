#include "check.h"

static MPI_Comm open_on(MPI_Session *s, const char *set) {
    MPI_Group g;
    MPI_Comm c;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, s);
    MPI_Group_from_session_pset(*s, set, &g);
    MPI_Comm_create_from_group(g, "test", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &c);
    MPI_Group_free(&g);
    return c;
}

/* The ranks' sessions do not line up, and the last message is sent just before exit. */
int main(void) {
    MPI_Session s, own;
    int sum, initialized;
    check_library();
    for (int round = 0; round < 2; round++) {
        MPI_Comm c = open_on(&s, "mpi://WORLD");
        MPI_Comm_rank(c, &rank);
        MPI_Allreduce(&(int){rank + 1}, &sum, 1, MPI_INT, MPI_SUM, c);
        CHECK(sum == 3);
        if (rank == 1)
            MPI_Send(&round, 1, MPI_INT, 0, 0, c);
        else
            MPI_Recv(&sum, 1, MPI_INT, 1, 0, c, IGNORE);
        CHECK(rank == 1 || sum == round);
        MPI_Comm_free(&c);
        MPI_Session_finalize(&s);
        if (rank == 0) {
            MPI_Comm_size(open_on(&own, "mpi://SELF"), &size);
            MPI_Session_finalize(&own);
            CHECK(size == 1);
        }
    }
    MPI_Initialized(&initialized);
    CHECK(!initialized && s == MPI_SESSION_NULL);
    if (rank == 0)
        puts("ok");
}
