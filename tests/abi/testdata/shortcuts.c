/* The calls that C answers without entering Go must say what Go would. */
#include "check.h"

enum { OFTEN = 1000 }; /* more than C answers between two polls */

static int peer;

/* Tests and probes in every form, none of which may find anything. */
static void look_in_vain(MPI_Request *list, int n, MPI_Comm c) {
    for (int i = 0; i < OFTEN; i++) {
        int flag = 1, which = 0, ended = 1, indices[4];
        MPI_Message m;
        CHECK(!MPI_Test(&list[n - 1], &flag, IGNORE) && !flag);
        CHECK(!MPI_Request_get_status(list[n - 1], &flag, IGNORE) && !flag);
        CHECK(!MPI_Testall(n, list, &flag, MPI_STATUSES_IGNORE) && !flag);
        CHECK(!MPI_Testany(n, list, &which, &flag, IGNORE) && !flag && which == MPI_UNDEFINED);
        CHECK(!MPI_Testsome(n, list, &ended, indices, MPI_STATUSES_IGNORE) && ended == 0);
        CHECK(!MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, c, &flag, IGNORE) && !flag);
        CHECK(!MPI_Improbe(peer, 9, c, &flag, &m, IGNORE) && !flag && m == MPI_MESSAGE_NULL);
    }
}

static void first_look_after_an_event_sees_it(MPI_Comm c) {
    int got = -1, flag, which;
    MPI_Request list[2] = {MPI_REQUEST_NULL};
    MPI_Recv_init(&got, 1, MPI_INT, MPI_ANY_SOURCE, 1, c, &list[1]);
    for (int round = 0; round < 20; round++) {
        int from = round % 2 ? rank : peer;
        MPI_Start(&list[1]);
        look_in_vain(list, 2, c);
        MPI_Barrier(WORLD);
        MPI_Send(&round, 1, MPI_INT, from, 1, c);
        MPI_Send(&round, 1, MPI_INT, from, 9, c);
        do
            MPI_Iprobe(from, 9, c, &flag, IGNORE);
        while (!flag);
        CHECK(!MPI_Iprobe(from, 8, c, &flag, IGNORE) && !flag);
        CHECK(!MPI_Iprobe(from, 9, c, &flag, IGNORE) && flag);
        CHECK(!MPI_Testany(2, list, &which, &flag, IGNORE) && flag && which == 1 && got == round);
        CHECK(!MPI_Testany(2, list, &which, &flag, IGNORE) && flag && which == MPI_UNDEFINED);
        MPI_Recv(&got, 1, MPI_INT, from, 9, c, IGNORE);
    }
    MPI_Request_free(&list[1]);
}

static void bad_arguments_are_errors_between_polls(MPI_Comm c) {
    int got, flag, which;
    MPI_Request list[2];
    MPI_Irecv(&got, 1, MPI_INT, peer, 1, c, &list[0]);
    list[1] = (MPI_Request)0x7654321;
#define AFTER_A_LOOK(call) (look_in_vain(list, 1, c), call)
    CHECK(AFTER_A_LOOK(MPI_Iprobe(size, 0, c, &flag, IGNORE)) == MPI_ERR_RANK);
    CHECK(AFTER_A_LOOK(MPI_Iprobe(peer, -7, c, &flag, IGNORE)) == MPI_ERR_TAG);
    CHECK(AFTER_A_LOOK(MPI_Iprobe(peer, 0, c, NULL, IGNORE)) == MPI_ERR_ARG);
    CHECK(AFTER_A_LOOK(MPI_Testany(2, list, &which, &flag, IGNORE)) == MPI_ERR_REQUEST);
    CHECK(!AFTER_A_LOOK(MPI_Iprobe(MPI_PROC_NULL, 0, c, &flag, IGNORE)) && flag);
    MPI_Cancel(&list[0]);
    CHECK(!MPI_Test(&list[0], &flag, IGNORE) && flag);
    MPI_Barrier(c);
}

static void sends_that_are_complete_at_once(MPI_Comm c) {
    MPI_Request r[5];
    MPI_Status s[2];
    int flag, which, got;
    for (int i = 0; i < 5; i++)
        MPI_Isend(&rank, 1, MPI_INT, peer, 2, c, &r[i]);
    CHECK(!MPI_Waitany(5, r, &which, s) && r[which] == MPI_REQUEST_NULL);
    r[which] = r[4];
    CHECK(!MPI_Cancel(&r[0]) && !MPI_Wait(&r[0], s) && r[0] == MPI_REQUEST_NULL);
    CHECK(!MPI_Test_cancelled(s, &flag) && !flag);
    CHECK(!MPI_Request_free(&r[1]) && r[1] == MPI_REQUEST_NULL);
    CHECK(!MPI_Waitall(2, &r[2], s) && r[2] == MPI_REQUEST_NULL && r[3] == MPI_REQUEST_NULL);
    for (int i = 0; i < 5; i++)
        CHECK(!MPI_Recv(&got, 1, MPI_INT, peer, 2, c, IGNORE) && got == peer);
}

/* A freed request stays unfinished, and its handle comes round again. */
static void handle_of_a_freed_request(MPI_Comm c) {
    static int never;
    int got, flag;
    MPI_Request r, freed;
    MPI_Irecv(&never, 1, MPI_INT, peer, 3, c, &r);
    look_in_vain(&r, 1, c);
    freed = r;
    MPI_Request_free(&r);
    for (int reused = 0; !reused;) {
        MPI_Irecv(&got, 1, MPI_INT, rank, 4, c, &r);
        reused = r == freed;
        MPI_Send(&rank, 1, MPI_INT, rank, 4, c);
        MPI_Iprobe(rank, 4, c, &flag, IGNORE);
        CHECK(!MPI_Test(&r, &flag, IGNORE) && flag);
    }
    MPI_Barrier(c);
    MPI_Send(&rank, 1, MPI_INT, peer, 3, c);
    MPI_Barrier(c);
}

static void mapped_window(MPI_Comm c) {
    long *memory, one = 1, two[2] = {5, 6}, old;
    MPI_Win w;
    MPI_Win_allocate(16 * sizeof(long), sizeof(long), MPI_INFO_NULL, c, &memory, &w);
    MPI_Win_set_errhandler(w, MPI_ERRORS_RETURN);
    CHECK(MPI_Put(&one, 1, MPI_LONG, peer, 0, 1, MPI_LONG, w) == MPI_ERR_RMA_SYNC);
    MPI_Win_lock(MPI_LOCK_SHARED, 0, 0, w);
    CHECK(MPI_Get(&old, 1, MPI_LONG, 1, 0, 1, MPI_LONG, w) == MPI_ERR_RMA_SYNC);
    CHECK(MPI_Win_flush(1, w) == MPI_ERR_RMA_SYNC);
    CHECK(MPI_Put(two, 2, MPI_LONG, 0, 15, 2, MPI_LONG, w) == MPI_ERR_RMA_RANGE);
    CHECK(MPI_Put(two, 2, MPI_LONG, 0, -1, 2, MPI_LONG, w) == MPI_ERR_DISP);
    CHECK(MPI_Put(two, 2, MPI_LONG, size, 0, 2, MPI_LONG, w) == MPI_ERR_RANK);
    CHECK(!MPI_Put(two, 2, MPI_LONG, 0, 12 + 2 * rank, 2, MPI_LONG, w));
    for (int i = 0; i < OFTEN; i++) { /* C's atomics and Go's accumulates share a counter */
        long seen = -1;
        MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, 0, MPI_SUM, w);
        MPI_Accumulate(two, 2, MPI_LONG, 0, 0, 2, MPI_LONG, MPI_SUM, w);
        for (MPI_Win_flush(0, w); seen != old; MPI_Win_flush(0, w)) {
            seen = old;
            long next = seen + 1;
            MPI_Compare_and_swap(&next, &seen, &old, MPI_LONG, 0, 0, w);
            MPI_Win_flush(0, w);
        }
    }
    MPI_Win_unlock(0, w);
    CHECK(MPI_Fetch_and_op(&one, &old, MPI_LONG, 0, 0, MPI_SUM, w) == MPI_ERR_RMA_SYNC);
    MPI_Win_fence(0, w);
    CHECK(MPI_Win_flush_all(w) == MPI_ERR_RMA_SYNC);
    CHECK(rank || (memory[0] == 2 * 7 * OFTEN && memory[1] == 2 * 6 * OFTEN && memory[12] == 5 && memory[15] == 6));
    MPI_Win freed = w;
    MPI_Win_free(&w);
    CHECK(MPI_Put(&one, 1, MPI_LONG, peer, 0, 1, MPI_LONG, freed) == MPI_ERR_WIN);
}

int main(void) {
    MPI_Comm c;
    begin();
    peer = 1 - rank;
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_dup(WORLD, &c);
    first_look_after_an_event_sees_it(c);
    bad_arguments_are_errors_between_polls(c);
    sends_that_are_complete_at_once(c);
    handle_of_a_freed_request(c);
    mapped_window(c);
    MPI_Comm_free(&c);
    return end();
}
