/* Every collective, with a bad argument on a rank picked at random, on each sort of communicator.
   Whatever the ranks do next must work: a collective, a constructor, a free, or finalize. */
#include "check.h"
#include <time.h>

enum { RANKS = 4, LONG = 40000, KINDS = 17, NEIGHBORLY = 15 };
static int in[RANKS * LONG], out[RANKS * LONG];
static MPI_Op own_sum;

/* All ranks draw the same numbers. */
static int draw(int limit) {
    static unsigned long long state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (int)(state >> 33) % limit;
}

static void add(void *from, void *to, int *n, MPI_Datatype *type) {
    CHECK(*type == MPI_INT);
    for (int i = 0; i < *n; i++)
        ((int *)to)[i] += ((int *)from)[i];
}

static int is_inter(MPI_Comm comm) {
    int inter;
    MPI_Comm_test_inter(comm, &inter);
    return inter;
}

/* An intercommunicator has the even ranks on one side, and the odd ones on the other. */
static MPI_Comm make(int inter) {
    MPI_Comm half, comm;
    if (!inter) {
        CHECK(MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &comm) == MPI_SUCCESS);
        return comm;
    }
    CHECK(MPI_Comm_split(WORLD, rank % 2, 0, &half) == MPI_SUCCESS);
    CHECK(MPI_Intercomm_create(half, 0, WORLD, 1 - rank % 2, 0, &comm) == MPI_SUCCESS);
    MPI_Comm_free(&half);
    return comm;
}

#define CALL(blocking, nonblocking, ...) \
    (form == 0   ? MPI_##blocking(__VA_ARGS__, comm) \
     : form == 1 ? MPI_##nonblocking(__VA_ARGS__, comm, request) \
                 : MPI_##blocking##_init(__VA_ARGS__, comm, MPI_INFO_NULL, request))

static int call(int kind, int form, int n, int root, MPI_Op op, MPI_Comm comm, MPI_Request *request) {
    static int counts[RANKS], places[RANKS];
    for (int i = 0; i < RANKS; i++)
        counts[i] = n, places[i] = i * LONG;
    switch (kind) {
    case 0: return CALL(Bcast, Ibcast, in, n, MPI_INT, root);
    case 1: return CALL(Reduce, Ireduce, out, in, n, MPI_INT, op, root);
    case 2: return CALL(Gather, Igather, out, n, MPI_INT, in, n, MPI_INT, root);
    case 3: return CALL(Gatherv, Igatherv, out, n, MPI_INT, in, counts, places, MPI_INT, root);
    case 4: return CALL(Scatter, Iscatter, out, n, MPI_INT, in, n, MPI_INT, root);
    case 5: return CALL(Scatterv, Iscatterv, out, counts, places, MPI_INT, in, n, MPI_INT, root);
    case 6: return CALL(Allreduce, Iallreduce, out, in, n, MPI_INT, op);
    case 7: return CALL(Allgather, Iallgather, out, n, MPI_INT, in, n, MPI_INT);
    case 8: return CALL(Allgatherv, Iallgatherv, out, n, MPI_INT, in, counts, places, MPI_INT);
    case 9: return CALL(Alltoall, Ialltoall, out, n, MPI_INT, in, n, MPI_INT);
    case 10: return CALL(Alltoallv, Ialltoallv, out, counts, places, MPI_INT, in, counts, places, MPI_INT);
    case 11: return CALL(Reduce_scatter, Ireduce_scatter, out, in, counts, MPI_INT, op);
    case 12: return CALL(Reduce_scatter_block, Ireduce_scatter_block, out, in, n, MPI_INT, op);
    case 13: return CALL(Scan, Iscan, out, in, n, MPI_INT, op);
    case 14: return CALL(Exscan, Iexscan, out, in, n, MPI_INT, op);
    case NEIGHBORLY: return CALL(Neighbor_allgather, Ineighbor_allgather, out, n, MPI_INT, in, n, MPI_INT);
    default: return CALL(Neighbor_alltoall, Ineighbor_alltoall, out, n, MPI_INT, in, n, MPI_INT);
    }
}

static void fail_one(MPI_Comm comm) {
    const int lengths[] = {1, 500, LONG}, without_scans = 13;
    int inter = is_inter(comm), kind = draw(inter ? without_scans : KINDS), form = draw(3), n = lengths[draw(3)];
    int root = draw(size), bad = rank == draw(size);
    if (inter)
        root = root == rank ? MPI_ROOT : root % 2 == rank % 2 ? MPI_PROC_NULL : root / 2;
    MPI_Request request = MPI_REQUEST_NULL;
    MPI_Op op = draw(2) ? own_sum : MPI_SUM;
    int error = call(kind, form, bad ? -1 : n, bad ? size : root, op, comm, &request);
    if (!error && form == 2)
        error = MPI_Start(&request);
    if (!error)
        error = MPI_Wait(&request, IGNORE);
    if (request != MPI_REQUEST_NULL)
        MPI_Request_free(&request);
    if (bad ? error == MPI_ERR_COUNT || error == MPI_ERR_ROOT : error == MPI_SUCCESS || error == MPI_ERR_NOT_SAME)
        return;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Error_string(error, text, &(int){0});
    fprintf(stderr, "rank %d, kind %d, form %d, %d ints, inter %d: %s\n", rank, kind, form, n, inter, text);
    exit(1);
}

static void check_usable(MPI_Comm comm) {
    int mine = 1 << rank, sum = 0;
    CHECK(MPI_Allreduce(&mine, &sum, 1, MPI_INT, draw(2) ? own_sum : MPI_SUM, comm) == MPI_SUCCESS);
    CHECK(sum == (!is_inter(comm) ? 0xf : rank % 2 ? 0x5 : 0xa));
}

static void check_constructs(MPI_Comm comm) {
    MPI_Comm made;
    CHECK((draw(2) ? MPI_Comm_dup(comm, &made) : MPI_Comm_split(comm, 0, 0, &made)) == MPI_SUCCESS);
    check_usable(made);
    MPI_Comm_free(&made);
}

/* Unlike MPI_Finalize, the end of a session has no barrier that keeps a rank there. */
static void fail_and_leave(MPI_Session session) {
    MPI_Group group;
    MPI_Comm comm;
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    CHECK(MPI_Comm_create_from_group(group, "last", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm) == MPI_SUCCESS);
    MPI_Group_free(&group);
    if (rank != 0)
        nanosleep(&(struct timespec){.tv_nsec = 50000000}, NULL);
    int error = MPI_Allreduce(out, in, rank == 0 ? -1 : 1, MPI_INT, MPI_SUM, comm);
    CHECK(error == (rank == 0 ? MPI_ERR_COUNT : MPI_ERR_NOT_SAME));
    MPI_Comm_free(&comm);
    CHECK(MPI_Session_finalize(&session) == MPI_SUCCESS);
}

int main(int argc, char **argv) {
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    CHECK(size == RANKS && argc == 2);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Op_create(add, 1, &own_sum);
    for (int rounds = atoi(argv[1]); rounds > 0; rounds--) {
        MPI_Comm comm = make(rounds % 2);
        for (int steps = draw(2) ? 0 : 20; steps > 0; steps--) {
            fail_one(comm);
            int next = draw(3);
            if (next == 0)
                check_usable(comm);
            else if (next == 1)
                check_constructs(comm);
        }
        fail_one(comm);
        CHECK(MPI_Comm_free(&comm) == MPI_SUCCESS);
    }
    MPI_Session session;
    CHECK(MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session) == MPI_SUCCESS);
    fail_one(make(0));
    end();
    fail_and_leave(session);
    return 0;
}
