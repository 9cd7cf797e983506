#include "check.h"

static int peer;

static void every_mode_and_size(void) {
    int (*modes[])(const void *, int, MPI_Datatype, int, int, MPI_Comm) = {MPI_Send, MPI_Ssend, MPI_Bsend, MPI_Rsend};
    MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
    for (int mode = 0; mode < 4; mode++)
        for (int n = 1; n <= 1 << 20; n *= 32) {
            int *out = malloc(n * sizeof(int)), *in = calloc(n + 1, sizeof(int));
            MPI_Request r;
            MPI_Status s;
            for (int i = 0; i < n; i++)
                out[i] = i + rank;
            MPI_Irecv_c(in, n + 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &r);
            MPI_Barrier(WORLD);
            modes[mode](out, n, MPI_INT, peer, mode, WORLD);
            MPI_Wait(&r, &s);
            CHECK(r == MPI_REQUEST_NULL && s.MPI_SOURCE == peer && s.MPI_TAG == mode && count_of(&s, MPI_INT) == n);
            CHECK(in[0] == peer && in[n - 1] == n - 1 + peer && in[n] == 0);
            free(out), free(in);
        }
    void *address;
    int bytes;
    MPI_Buffer_detach(&address, &bytes);
    CHECK(address == MPI_BUFFER_AUTOMATIC);
}

static void attached_buffer_is_a_limit(void) {
    static char room[300000 + MPI_BSEND_OVERHEAD], data[300000]; /* too long to go before its receive */
    MPI_Comm c;
    MPI_Comm_dup(WORLD, &c);
    MPI_Comm_set_errhandler(c, MPI_ERRORS_RETURN);
    MPI_Comm_attach_buffer(c, room, sizeof room);
    data[0] = 7;
    CHECK(MPI_Bsend(data, sizeof data, MPI_CHAR, peer, 0, c) == MPI_SUCCESS);
    data[0] = 8;
    CHECK(MPI_Bsend(data, sizeof data, MPI_CHAR, peer, 0, c) == MPI_ERR_BUFFER);
    MPI_Barrier(c);
    MPI_Recv(data, sizeof data, MPI_CHAR, peer, 0, c, IGNORE);
    CHECK(data[0] == 7);
    MPI_Comm_free(&c);
}

static void probes(void) {
    double x[3] = {1, 2, 3}, y[3];
    int flag;
    MPI_Message m;
    MPI_Status s;
    MPI_Iprobe(peer, 99, WORLD, &flag, &s);
    CHECK(!flag);
    MPI_Send(x, 3, MPI_DOUBLE, peer, 5, WORLD);
    MPI_Probe(peer, MPI_ANY_TAG, WORLD, &s);
    CHECK(s.MPI_TAG == 5 && count_of(&s, MPI_DOUBLE) == 3 && count_of(&s, MPI_LONG_DOUBLE) == MPI_UNDEFINED);
    MPI_Mprobe(peer, 5, WORLD, &m, &s);
    MPI_Iprobe(peer, 5, WORLD, &flag, &s);
    MPI_Mrecv(y, 3, MPI_DOUBLE, &m, &s);
    CHECK(!flag && m == MPI_MESSAGE_NULL && y[2] == 3);
    MPI_Improbe(MPI_PROC_NULL, 0, WORLD, &flag, &m, &s);
    CHECK(flag && m == MPI_MESSAGE_NO_PROC);
    MPI_Mrecv(y, 3, MPI_DOUBLE, &m, &s);
    CHECK(s.MPI_SOURCE == MPI_PROC_NULL && s.MPI_TAG == MPI_ANY_TAG && count_of(&s, MPI_DOUBLE) == 0);
}

static void exchanges(void) {
    static int data[50000];
    MPI_Request r;
    MPI_Status s;
    data[49999] = rank;
    MPI_Sendrecv_replace(data, 50000, MPI_INT, peer, 1, peer, 1, WORLD, IGNORE);
    CHECK(data[49999] == peer);
    MPI_Isendrecv_replace(data, 50000, MPI_INT, peer, 2, MPI_ANY_SOURCE, 2, WORLD, &r);
    MPI_Wait(&r, &s);
    CHECK(data[49999] == rank && s.MPI_SOURCE == peer && s.MPI_TAG == 2);
}

/* Two transfers with one tag pair up in the order of their making, not of their starting. */
static void partitions(void) {
    int data[2][8], flag = 0;
    MPI_Request r[2];
    for (int i = 0; i < 2; i++)
        if (rank == 0)
            MPI_Psend_init(data[i], 4, 2, MPI_INT, 1, 3, WORLD, MPI_INFO_NULL, &r[i]);
        else
            MPI_Precv_init(data[i], 2, 4, MPI_INT, 0, 3, WORLD, MPI_INFO_NULL, &r[i]);
    for (int round = 0; round < 50; round++) {
        MPI_Start(&r[rank]);
        MPI_Start(&r[peer]);
        for (int i = 1; i >= 0 && rank == 0; i--) {
            MPI_Pready_range(0, 2, r[i]);
            data[i][7] = 2 * round + i;
            MPI_Pready(3, r[i]);
        }
        for (flag = rank == 0; !flag;)
            MPI_Parrived(r[0], 1, &flag);
        MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
        CHECK(data[0][7] == 2 * round && data[1][7] == 2 * round + 1);
    }
    MPI_Request_free(&r[0]);
    MPI_Request_free(&r[1]);
}

int main(void) {
    begin();
    peer = 1 - rank;
    every_mode_and_size();
    attached_buffer_is_a_limit();
    probes();
    exchanges();
    partitions();
    return end();
}
