#include "check.h"

static int peer;

static int was_cancelled(MPI_Request *r) {
    MPI_Status s;
    int flag;
    MPI_Cancel(r);
    MPI_Wait(r, &s);
    MPI_Test_cancelled(&s, &flag);
    return flag;
}

static void lists(void) {
    int got[3], which, flag, n, indices[4];
    MPI_Request r[4] = {MPI_REQUEST_NULL};
    MPI_Status s[4];
    for (int i = 0; i < 3; i++)
        MPI_Irecv(&got[i], 1, MPI_INT, peer, i, WORLD, &r[i + 1]);
    MPI_Testany(4, r, &which, &flag, s);
    CHECK(!flag && which == MPI_UNDEFINED);
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, peer, 1, WORLD);
    MPI_Waitany(4, r, &which, s);
    CHECK(which == 2 && r[2] == MPI_REQUEST_NULL && got[1] == peer);
    MPI_Testall(4, r, &flag, s);
    CHECK(!flag);
    MPI_Barrier(WORLD);
    MPI_Send(&rank, 1, MPI_INT, peer, 2, WORLD);
    do
        MPI_Request_get_status(r[3], &flag, s);
    while (!flag);
    MPI_Waitsome(4, r, &n, indices, s);
    CHECK(n == 1 && indices[0] == 3 && s[0].MPI_TAG == 2);
    CHECK(was_cancelled(&r[1]));
    MPI_Testsome(4, r, &n, indices, s);
    CHECK(n == MPI_UNDEFINED);
}

static void persistent_requests_outlive_their_communicator(void) {
    int out, in;
    MPI_Comm c;
    MPI_Request r[2];
    MPI_Comm_dup(WORLD, &c);
    MPI_Recv_init(&in, 1, MPI_INT, peer, 0, c, &r[0]);
    MPI_Ssend_init(&out, 1, MPI_INT, peer, 0, c, &r[1]);
    MPI_Comm_free(&c);
    for (out = 0; out < 3; out++) {
        MPI_Startall(2, r);
        MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
        CHECK(in == out && r[0] != MPI_REQUEST_NULL);
    }
    MPI_Request_free(&r[0]);
    MPI_Request_free(&r[1]);
}

/* The wait is long enough for the runtime to learn that the sender has left. */
static void receive_stays_pending_when_its_sender_has_left(void) {
    MPI_Comm c;
    MPI_Request r;
    int flag;
    MPI_Comm_dup(WORLD, &c);
    if (rank == 0) {
        MPI_Irecv(NULL, 0, MPI_INT, 1, 0, c, &r);
        for (double start = MPI_Wtime(); MPI_Wtime() < start + 0.4;) {
            MPI_Test(&r, &flag, IGNORE);
            CHECK(!flag);
        }
        CHECK(was_cancelled(&r));
    }
    MPI_Comm_free(&c);
}

static int query(void *calls, MPI_Status *s) {
    strcat(calls, "q");
    return MPI_Status_set_elements(s, MPI_INT, 5);
}

static int release(void *calls) { return !strcat(calls, "f"); }
static int cancel(void *calls, int complete) { return !strcat(calls, complete ? "C" : "c"); }

static void generalized(void) {
    char calls[16] = "";
    MPI_Request r, copy;
    MPI_Status s;
    MPI_Grequest_start(query, release, cancel, calls, &r);
    MPI_Cancel(&r);
    MPI_Grequest_complete(r);
    MPI_Wait(&r, &s);
    CHECK(!strcmp(calls, "cqf") && count_of(&s, MPI_INT) == 5);
    MPI_Grequest_start(query, release, cancel, calls, &r);
    copy = r;
    MPI_Request_free(&r);
    CHECK(!strcmp(calls, "cqf"));
    MPI_Grequest_complete(copy);
    CHECK(!strcmp(calls, "cqff"));
}

static void long_mixed_list(void) {
    enum { N = 200, NONE = 3, GENERAL = 70, PERSISTENT = 71, TRUNCATED = 150 };
    int got[N] = {0};
    char calls[8] = "";
    MPI_Request r[N];
    MPI_Status s[N];
    MPI_Comm c;
    MPI_Comm_dup(WORLD, &c);
    MPI_Comm_set_errhandler(c, MPI_ERRORS_RETURN);
    for (int i = 0; i < N; i++) {
        r[i] = MPI_REQUEST_NULL, s[i].MPI_ERROR = -1;
        if (i == PERSISTENT)
            MPI_Recv_init(&got[i], 1, MPI_INT, peer, i, c, &r[i]), MPI_Start(&r[i]);
        else if (i != NONE && i != GENERAL)
            MPI_Irecv(&got[i], 1, MPI_INT, peer, i, c, &r[i]);
    }
    MPI_Grequest_start(query, release, cancel, calls, &r[GENERAL]);
    MPI_Grequest_complete(r[GENERAL]);
    for (int i = N - 1; i >= 0; i--)
        if (i != NONE && i != GENERAL)
            MPI_Send((int[]){i, i}, i == TRUNCATED ? 2 : 1, MPI_INT, peer, i, c);
    CHECK(MPI_Waitall(N, r, s) == MPI_ERR_IN_STATUS && !strcmp(calls, "qf") && s[NONE].MPI_TAG == MPI_ANY_TAG);
    for (int i = 0; i < N; i++) {
        CHECK(s[i].MPI_ERROR == (i == TRUNCATED ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
        CHECK((r[i] == MPI_REQUEST_NULL) == (i != PERSISTENT));
        CHECK(i == NONE || i == GENERAL || i == TRUNCATED || (got[i] == i && s[i].MPI_TAG == i && s[i].MPI_SOURCE == peer));
    }
    CHECK(MPI_Request_free(&r[PERSISTENT]) == MPI_SUCCESS);
    MPI_Comm_free(&c);
}

static void freed_send_is_delivered_across_finalize(void) {
    static char data[1 << 20];
    MPI_Request r;
    if (rank == 0) {
        data[sizeof data - 1] = 9;
        MPI_Isend(data, sizeof data, MPI_CHAR, 1, 0, WORLD, &r);
        MPI_Request_free(&r);
    } else {
        MPI_Recv(data, sizeof data, MPI_CHAR, 0, 0, WORLD, IGNORE);
        CHECK(data[sizeof data - 1] == 9);
    }
}

int main(void) {
    begin();
    peer = 1 - rank;
    lists();
    persistent_requests_outlive_their_communicator();
    receive_stays_pending_when_its_sender_has_left();
    generalized();
    long_mixed_list();
    freed_send_is_delivered_across_finalize();
    return end();
}
