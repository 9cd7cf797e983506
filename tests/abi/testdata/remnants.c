/* Handles that a failed call ends, objects that outlive their communicators, MPI_BOTTOM among
 * the blocks of a collective, and the functions that the standard has removed. */
#include "check.h"

static void truncated_message_is_gone(void) {
    int x[2] = {1, 2};
    MPI_Message message;
    MPI_Request request;
    MPI_Isend(x, 2, MPI_INT, rank, 0, WORLD, &request);
    MPI_Mprobe(rank, 0, WORLD, &message, IGNORE);
    CHECK(MPI_Mrecv(&(int){0}, 1, MPI_INT, &message, IGNORE) == MPI_ERR_TRUNCATE);
    CHECK(message == MPI_MESSAGE_NULL);
    MPI_Wait(&request, IGNORE);
}

static void message_outlives_its_communicator(int n) {
    int *out = calloc(n, sizeof *out), *in = calloc(n, sizeof *in);
    MPI_Comm c;
    MPI_Message message;
    MPI_Request request;
    out[n - 1] = 7;
    MPI_Comm_dup(WORLD, &c);
    MPI_Isend(out, n, MPI_INT, 1 - rank, 0, c, &request);
    MPI_Mprobe(1 - rank, 0, c, &message, IGNORE);
    MPI_Comm_free(&c);
    CHECK(!MPI_Mrecv(in, n, MPI_INT, &message, IGNORE) && in[n - 1] == 7);
    CHECK(!MPI_Wait(&request, IGNORE));
    free(out), free(in);
}

static void blocks_at_bottom(void) {
    int all[2] = {0, 0}, mine = rank + 1, counts[2] = {1, 1}, places[2] = {0, 1};
    MPI_Aint address;
    MPI_Datatype first;
    MPI_Get_address(all, &address);
    MPI_Type_create_hindexed_block(1, 1, &address, MPI_INT, &first);
    MPI_Type_commit(&first);
    CHECK(!MPI_Allgatherv(&mine, 1, MPI_INT, MPI_BOTTOM, counts, places, first, WORLD));
    CHECK(all[0] == 1 && all[1] == 2);
    all[1 - rank] = 0;
    CHECK(!MPI_Allgather(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, MPI_BOTTOM, 1, first, WORLD));
    CHECK(all[0] == 1 && all[1] == 2);
    places[0] = 2;
    CHECK(MPI_Allgatherv(&mine, 1, MPI_INT, MPI_BOTTOM, counts, places, MPI_INT, WORLD) == MPI_ERR_BUFFER);
    MPI_Type_free(&first);
}

int MPI_Address(void *, MPI_Aint *), MPI_Type_extent(MPI_Datatype, MPI_Aint *);
int MPI_Type_lb(MPI_Datatype, MPI_Aint *), MPI_Type_ub(MPI_Datatype, MPI_Aint *);
int MPI_Type_hvector(int, int, MPI_Aint, MPI_Datatype, MPI_Datatype *);
int MPI_Type_hindexed(int, int *, MPI_Aint *, MPI_Datatype, MPI_Datatype *);
int MPI_Type_struct(int, int *, MPI_Aint *, MPI_Datatype *, MPI_Datatype *);
int MPI_Errhandler_create(MPI_Comm_errhandler_function *, MPI_Errhandler *);
int MPI_Errhandler_set(MPI_Comm, MPI_Errhandler), MPI_Errhandler_get(MPI_Comm, MPI_Errhandler *);

static void ignore(MPI_Comm *c, int *code, ...) {}

static void removed_functions(void) {
    MPI_Aint lb, ub, extent;
    MPI_Datatype vector, indexed, both;
    MPI_Errhandler made, got;
    CHECK(!MPI_Address(&ub, &lb) && lb == (MPI_Aint)&ub);
    CHECK(!MPI_Type_hvector(2, 1, 12, MPI_INT, &vector));
    CHECK(!MPI_Type_hindexed(1, (int[]){1}, (MPI_Aint[]){8}, vector, &indexed));
    CHECK(!MPI_Type_struct(1, (int[]){2}, (MPI_Aint[]){4}, &indexed, &both));
    CHECK(!MPI_Type_lb(both, &lb) && !MPI_Type_ub(both, &ub) && !MPI_Type_extent(both, &extent));
    CHECK(lb == 12 && ub == 44 && extent == 32);
    CHECK(!MPI_Errhandler_create(ignore, &made) && !MPI_Errhandler_set(MPI_COMM_SELF, made));
    CHECK(!MPI_Errhandler_get(MPI_COMM_SELF, &got) && got == made);
}

int main(void) {
    begin();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    removed_functions();
    message_outlives_its_communicator(1);
    message_outlives_its_communicator(1 << 20);
    blocks_at_bottom();
    truncated_message_is_gone();
    return end();
}
