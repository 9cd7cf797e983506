/* Messages to oneself have arrived by the first look, whatever their size and whichever call looks. */
#include "check.h"

enum { MOST = 1 << 17 };
enum look { TEST, TESTALL, TESTSOME, WAITSOME, GET_STATUS, GET_STATUS_SOME, CANCEL, LOOKS };

/* The first two requests are receives. */
static int all_ended(enum look look, MPI_Request r[4]) {
    int flag = 0, n = 0, which[4];
    MPI_Status status;
    switch (look) {
    case TEST: MPI_Test(&r[1], &flag, IGNORE); break;
    case TESTALL: MPI_Testall(4, r, &flag, MPI_STATUSES_IGNORE); break;
    case TESTSOME: MPI_Testsome(2, r, &n, which, MPI_STATUSES_IGNORE); break;
    case WAITSOME: MPI_Waitsome(2, r, &n, which, MPI_STATUSES_IGNORE); break;
    case GET_STATUS: MPI_Request_get_status(r[1], &flag, IGNORE); break;
    case GET_STATUS_SOME: MPI_Request_get_status_some(2, r, &n, which, MPI_STATUSES_IGNORE); break;
    default:
        MPI_Cancel(&r[1]);
        MPI_Wait(&r[1], &status);
        MPI_Test_cancelled(&status, &flag);
        return !flag;
    }
    return flag || n == 2;
}

static void exchange(int count, MPI_Datatype type, int mode, enum look look) {
    static int out[2 * MOST], in[2][MOST];
    MPI_Request r[4] = {[2] = MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    out[0]++;
    for (int tag = 0; tag < 2; tag++)
        MPI_Irecv(in[tag], count, MPI_INT, rank, tag, WORLD, &r[tag]);
    for (int tag = 0; tag < 2; tag++) {
        if (mode < 2)
            (mode ? MPI_Ssend : MPI_Send)(out, count, type, rank, tag, WORLD);
        else
            (mode == 3 ? MPI_Issend : MPI_Isend)(out, count, type, rank, tag, WORLD, &r[2 + tag]);
    }
    CHECK(all_ended(look, r));
    MPI_Waitall(4, r, MPI_STATUSES_IGNORE);
    CHECK(count == 0 || (in[0][0] == out[0] && in[1][0] == out[0]));
}

int main(void) {
    MPI_Datatype spaced;
    begin();
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&spaced);
    int counts[] = {0, 1, 8000, MOST};
    for (int i = 0; i < 4; i++)
        for (int mode = 0; mode < 4; mode++)
            for (enum look look = 0; look < LOOKS; look++) {
                exchange(counts[i], MPI_INT, mode, look);
                exchange(counts[i], spaced, mode, look);
            }
    return end();
}
