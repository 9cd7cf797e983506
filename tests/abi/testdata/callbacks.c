/* Where the program's callbacks run, and what they are given.
 * Usage, on 3 ranks: callbacks DIRECTORY single|funneled|serialized|multiple */
#include <pthread.h>
#include <stdatomic.h>
#include <unistd.h>

#include "check.h"

enum { LONG = 300000 }; /* so long that rank 0 combines a part for the others */

static int level, operand[LONG], result[LONG];
static atomic_int reductions, other_callbacks;
static _Thread_local int uses_mpi;
static atomic_int computing;
static MPI_Op add;
static MPI_Comm other;
static char path[4096];

static void check_place(void) {
    if (level != MPI_THREAD_MULTIPLE)
        CHECK(uses_mpi && !computing);
}

static void add_ints(void *in, void *inout, int *count, MPI_Datatype *type) {
    int bytes, me;
    check_place();
    MPI_Comm_rank(WORLD, &me);
    MPI_Type_size(*type, &bytes);
    for (size_t i = 0; i < (size_t)*count * bytes / sizeof(int); i++)
        ((int *)inout)[i] += ((int *)in)[i];
    reductions++;
}

static void compute(void) {
    computing = 1;
    usleep(3000);
    computing = 0;
}

static MPI_Request begin_sum(int count) {
    MPI_Request request;
    memset(result, 0, sizeof result);
    MPI_Iallreduce(operand, result, count, MPI_INT, add, WORLD, &request);
    return request;
}

static void check_sum(int count) {
    for (int i = 0; i < count; i++)
        CHECK(result[i] == size * (i % 1000) + size * (size - 1) / 2);
}

static void end_sum(MPI_Request *request, int count) {
    MPI_Wait(request, IGNORE);
    check_sum(count);
}

/* All ranks call each of the following: rank 0 with its reduction under way, the others after theirs. */

static void send_to_first(void) {
    if (rank == 1)
        MPI_Send(NULL, 0, MPI_INT, 0, 0, WORLD);
}

static void in_recv(void) {
    send_to_first();
    if (rank == 0)
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE);
}

static void in_iprobe(void) {
    for (int found = rank != 0; !found; usleep(50))
        MPI_Iprobe(1, 0, WORLD, &found, IGNORE);
    in_recv();
}

static void in_test(void) {
    MPI_Request request;
    send_to_first();
    MPI_Irecv(NULL, 0, MPI_INT, rank == 0 ? 1 : MPI_PROC_NULL, 0, WORLD, &request);
    for (int done = 0; !done; usleep(50))
        MPI_Test(&request, &done, IGNORE);
}

static void in_buffer_detach(void) {
    static int data[LONG];
    void *buffer;
    int bytes;
    if (rank == 0) {
        MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0);
        MPI_Bsend(data, LONG, MPI_INT, 1, 0, WORLD);
        MPI_Buffer_detach(&buffer, &bytes);
    } else if (rank == 1) {
        MPI_Recv(data, LONG, MPI_INT, 0, 0, WORLD, IGNORE);
    }
}

static void in_barrier_elsewhere(void) { MPI_Barrier(other); }

static void in_reduction_behind_it(void) {
    int one = 1, sum;
    MPI_Allreduce(&one, &sum, 1, MPI_INT, add, WORLD);
    CHECK(sum == size);
}

static MPI_Win window;

static void in_fence(void) { MPI_Win_fence(MPI_MODE_NOSUCCEED, window); }

static void in_atomics(void) {
    int one = 1, seen = 0;
    MPI_Win_lock_all(0, window);
    if (rank == 1)
        MPI_Accumulate(&one, 1, MPI_INT, 0, 0, 1, MPI_INT, MPI_SUM, window);
    for (; rank == 0 && !seen; usleep(50)) {
        MPI_Fetch_and_op(NULL, &seen, MPI_INT, 0, 0, MPI_NO_OP, window);
        MPI_Win_flush(0, window);
    }
    MPI_Win_unlock_all(window);
}

/* These are calls that C would otherwise make without entering Go. */
static void in_gets(void) {
    int two = 2, seen = 0;
    MPI_Win_lock_all(0, window);
    if (rank == 1)
        MPI_Put(&two, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
    for (; rank == 0 && seen != two; usleep(50)) {
        MPI_Get(&seen, 1, MPI_INT, 0, 0, 1, MPI_INT, window);
        MPI_Win_flush(0, window);
    }
    MPI_Win_unlock_all(window);
}

static void in_file(void) {
    MPI_File file;
    CHECK(!MPI_File_open(other, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    CHECK(!MPI_File_write_ordered(file, &rank, 1, MPI_INT, IGNORE));
    CHECK(!MPI_File_close(&file));
}

static char port[MPI_MAX_PORT_NAME];

static void in_accept(void) {
    MPI_Comm pair;
    if (rank == 0)
        MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &pair);
    if (rank == 1)
        MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &pair);
    if (rank < 2)
        MPI_Comm_disconnect(&pair);
}

/* These belong to one call, and so run on its thread at every level. */
static int note(void) {
    CHECK(uses_mpi);
    other_callbacks++;
    return MPI_SUCCESS;
}

static int on_copy(MPI_Comm comm, int key, void *state, void *in, void *out, int *keep) {
    *(void **)out = in;
    *keep = 1;
    return note();
}

static int on_delete(MPI_Comm comm, int key, void *value, void *state) {
    MPI_Barrier(comm);
    return note();
}

static int on_query(void *state, MPI_Status *status) { return note(); }
static int on_free(void *state) { return note(); }
static int on_cancel(void *state, int complete) { return note(); }
static void on_error(MPI_Comm *comm, int *code, ...) { note(); }

static void in_other_callbacks(void) {
    int key, before = other_callbacks;
    MPI_Request request;
    MPI_Errhandler handler;
    MPI_Comm first, second, third;
    MPI_Grequest_start(on_query, on_free, on_cancel, NULL, &request);
    MPI_Cancel(&request);
    MPI_Grequest_complete(request);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
    CHECK(other_callbacks == before + 3);

    MPI_Comm_dup(MPI_COMM_SELF, &first);
    MPI_Comm_create_errhandler(on_error, &handler);
    MPI_Comm_set_errhandler(first, handler);
    MPI_Errhandler_free(&handler);
    CHECK(MPI_Send(NULL, 0, MPI_INT, 9, 0, first) == MPI_ERR_RANK && other_callbacks == before + 4);

    MPI_Comm_create_keyval(on_copy, on_delete, &key, NULL);
    MPI_Comm_set_attr(first, key, NULL);
    MPI_Comm_dup(first, &second);
    MPI_Comm_idup(first, &third, &request);
    CHECK(other_callbacks == before + 6);
    MPI_Wait(&request, IGNORE);
    MPI_Comm_free(&first);
    MPI_Comm_free(&second);
    MPI_Comm_free(&third);
    MPI_Comm_free_keyval(&key);
    CHECK(other_callbacks == before + 9);
    in_recv();
}

static void every_call_advances_a_reduction(void) {
    void (*calls[])(void) = {in_recv,  in_iprobe,  in_test, in_buffer_detach, in_barrier_elsewhere, in_reduction_behind_it,
                             in_fence, in_atomics, in_gets, in_file, in_accept, in_other_callbacks};
    int *base;
    MPI_Win_allocate(sizeof(int), sizeof(int), MPI_INFO_NULL, other, &base, &window);
    *base = 0;
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 0, WORLD);
    for (size_t i = 0; i < sizeof calls / sizeof *calls; i++) {
        int before = reductions;
        MPI_Request request = begin_sum(LONG);
        compute();
        if (rank != 0)
            MPI_Wait(&request, IGNORE);
        calls[i]();
        end_sum(&request, LONG);
        CHECK(rank != 0 || reductions > before);
    }
    if (rank == 0)
        MPI_Close_port(port);
    MPI_Win_free(&window);
}

static void queued_and_persistent(void) {
    enum { FORMS = 6 };
    static int out[FORMS][LONG];
    for (int count = 1; count * size <= LONG; count *= 46) {
        MPI_Request requests[FORMS];
        MPI_Allreduce_init(operand, result, count, MPI_INT, add, WORLD, MPI_INFO_NULL, &requests[0]);
        for (int round = 0; round < 10; round++) {
            memset(out, 0, sizeof out);
            result[count - 1] = 0;
            MPI_Start(&requests[0]);
            MPI_Ireduce(operand, out[1], count, MPI_INT, add, round % size, WORLD, &requests[1]);
            MPI_Iscan(operand, out[2], count, MPI_INT, add, WORLD, &requests[2]);
            MPI_Iexscan(operand, out[3], count, MPI_INT, add, WORLD, &requests[3]);
            MPI_Ireduce_scatter_block(operand, out[4], count, MPI_INT, add, WORLD, &requests[4]);
            MPI_Ibarrier(WORLD, &requests[5]);
            if (round % 3 == rank)
                compute();
            MPI_Wait(&requests[5], IGNORE);
            MPI_Waitall(FORMS, requests, MPI_STATUSES_IGNORE);
            check_sum(count);
            int last = (count - 1) % 1000, ranks_below = rank * (rank - 1) / 2;
            CHECK(rank != round % size || out[1][count - 1] == result[count - 1]);
            CHECK(out[2][count - 1] == (rank + 1) * last + ranks_below + rank);
            CHECK(rank == 0 || out[3][count - 1] == rank * last + ranks_below);
            CHECK(out[4][0] == size * (rank * count % 1000) + size * (size - 1) / 2);
        }
        MPI_Request_free(&requests[0]);
    }
}

/* The last rank to begin finds the others there, but must not wait for them to combine. */
static void beginning_is_local(void) {
    for (int count = 1; count <= LONG; count *= 8) {
        char begun[sizeof path + 16];
        snprintf(begun, sizeof begun, "%s.%d", path, count);
        MPI_Barrier(WORLD);
        if (rank == 0)
            compute();
        MPI_Request request = begin_sum(count);
        if (rank == 0)
            fclose(fopen(begun, "w"));
        while (access(begun, F_OK) != 0)
            usleep(500);
        end_sum(&request, count);
    }
}

static int type_key, types_deleted;
static MPI_Datatype expected_type;

static int on_type_delete(MPI_Datatype type, int key, void *value, void *state) {
    types_deleted++;
    return note();
}

static void add_inspected(void *in, void *inout, int *count, MPI_Datatype *type) {
    void *value;
    int found;
    MPI_Type_get_attr(*type, type_key, &value, &found);
    CHECK(*type == expected_type && found && value == &type_key);
    add_ints(in, inout, count, type);
}

static void datatype_outlives_its_free(int persistent) {
    MPI_Datatype type, next;
    MPI_Op op;
    MPI_Request request;
    int before = types_deleted;
    MPI_Type_create_keyval(MPI_TYPE_NULL_COPY_FN, on_type_delete, &type_key, NULL);
    MPI_Type_contiguous(4, MPI_INT, &type);
    MPI_Type_commit(&type);
    MPI_Type_set_attr(type, type_key, &type_key);
    expected_type = type;
    MPI_Op_create(add_inspected, 1, &op);
    memset(result, 0, sizeof result);
    if (rank == 0) /* so the others free it before they can combine */
        MPI_Barrier(other);
    if (persistent)
        MPI_Allreduce_init(operand, result, LONG / 4, type, op, WORLD, MPI_INFO_NULL, &request);
    else
        MPI_Iallreduce(operand, result, LONG / 4, type, op, WORLD, &request);
    MPI_Op_free(&op);
    MPI_Type_free(&type);
    MPI_Type_contiguous(1, MPI_CHAR, &next);
    if (rank != 0)
        MPI_Barrier(other);
    for (int round = 0; round <= persistent; round++) {
        if (persistent)
            MPI_Start(&request);
        end_sum(&request, LONG);
    }
    if (persistent)
        MPI_Request_free(&request);
    CHECK(types_deleted == before + 1);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(MPI_Type_size(expected_type, &before) == MPI_ERR_TYPE);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL);
    MPI_Type_free(&next);
    MPI_Type_free_keyval(&type_key);
}

/* The standard forbids freeing the request, but other libraries let it pass. */
static void reduction_outlives_its_request(void) {
    MPI_Datatype type;
    MPI_Request request;
    MPI_Type_dup(MPI_INT, &type);
    memset(result, 0, sizeof result);
    MPI_Iallreduce(operand, result, LONG, type, add, WORLD, &request);
    MPI_Type_free(&type);
    MPI_Request_free(&request);
    MPI_Barrier(WORLD);
    check_sum(LONG);
}

static MPI_Comm blamed;
static int blamed_for;

static void inspect_error(MPI_Comm *comm, int *code, ...) {
    char name[MPI_MAX_OBJECT_NAME];
    int length, me;
    MPI_Comm_get_name(*comm, name, &length);
    MPI_Comm_rank(*comm, &me);
    CHECK(!strcmp(name, "short-lived") && me == rank);
    blamed = *comm, blamed_for = *code;
}

static void handler_gets_a_freed_communicator_and_the_cause(void) {
    MPI_Comm comm;
    MPI_Errhandler handler;
    MPI_Request request;
    MPI_Status status;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Comm_set_name(comm, "short-lived");
    MPI_Comm_create_errhandler(inspect_error, &handler);
    MPI_Comm_set_errhandler(comm, handler);
    MPI_Errhandler_free(&handler);
    MPI_Irecv(result, 1, MPI_INT, rank, 0, comm, &request);
    MPI_Send(operand, 2, MPI_INT, rank, 0, comm);
    MPI_Comm was = comm;
    MPI_Comm_free(&comm);
    CHECK(MPI_Waitall(1, &request, &status) == MPI_ERR_IN_STATUS && status.MPI_ERROR == MPI_ERR_TRUNCATE);
    CHECK(blamed == was && blamed_for == MPI_ERR_TRUNCATE);
}

static void *finish_sum(void *request) {
    uses_mpi = 1;
    if (rank != 0)
        MPI_Wait(request, IGNORE);
    in_recv();
    end_sum(request, LONG);
    return NULL;
}

static void another_thread_takes_over(void) {
    pthread_t thread;
    MPI_Request request = begin_sum(LONG);
    uses_mpi = 0;
    pthread_create(&thread, NULL, finish_sum, &request);
    pthread_join(thread, NULL);
    uses_mpi = 1;
}

/* What any thread may call runs no reduction, nor does anything that it does in a session. */
static void *call_from_aside(void *session) {
    MPI_Group group;
    MPI_Comm self;
    MPI_Group_from_session_pset(*(MPI_Session *)session, "mpi://SELF", &group);
    MPI_Comm_create_from_group(group, "aside", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &self);
    for (int i = 0, flag; i < 20; i++, usleep(500)) {
        MPI_Is_thread_main(&flag);
        CHECK(!flag);
        MPI_Iprobe(0, 0, self, &flag, IGNORE);
        MPI_Barrier(self);
    }
    MPI_Comm_free(&self);
    MPI_Group_free(&group);
    return NULL;
}

static void other_threads_keep_out(void) {
    pthread_t thread;
    MPI_Session session;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Request request = begin_sum(LONG);
    pthread_create(&thread, NULL, call_from_aside, &session);
    pthread_join(thread, NULL);
    end_sum(&request, LONG);
    MPI_Session_finalize(&session);
}

int main(int argc, char **argv) {
    int wanted = !strcmp(argv[2], "single")       ? MPI_THREAD_SINGLE
                 : !strcmp(argv[2], "funneled")   ? MPI_THREAD_FUNNELED
                 : !strcmp(argv[2], "serialized") ? MPI_THREAD_SERIALIZED
                                                  : MPI_THREAD_MULTIPLE;
    MPI_Init_thread(&argc, &argv, wanted, &level);
    CHECK(level == wanted);
    uses_mpi = 1;
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    MPI_Comm_dup(WORLD, &other);
    MPI_Op_create(add_ints, 0, &add);
    snprintf(path, sizeof path, "%s/file", argv[1]);
    for (int i = 0; i < LONG; i++)
        operand[i] = i % 1000 + rank;

    every_call_advances_a_reduction();
    queued_and_persistent();
    beginning_is_local();
    datatype_outlives_its_free(0);
    datatype_outlives_its_free(1);
    reduction_outlives_its_request();
    handler_gets_a_freed_communicator_and_the_cause();
    if (level >= MPI_THREAD_SERIALIZED)
        another_thread_takes_over();
    if (level == MPI_THREAD_FUNNELED)
        other_threads_keep_out();

    /* A rank that wrongly leaves its last reduction to MPI_Finalize does not hold the others up. */
    MPI_Request last = begin_sum(LONG);
    if (rank != 0)
        end_sum(&last, LONG);
    return end();
}
