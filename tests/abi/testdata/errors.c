#include "check.h"

static int raised;
static MPI_Comm raised_on;

static void handler(MPI_Comm *c, int *code, ...) { raised = *code, raised_on = *c; }

#define FAILS(call, class) \
    do { \
        raised = 0; \
        CHECK((call) == class && raised == class); \
    } while (0)

static void bad_handles(void) {
    int n = 0;
    MPI_Comm c, stale;
    MPI_Request r, used;
    MPI_Datatype t = MPI_INT;
    MPI_Comm_dup(WORLD, &c);
    stale = c;
    MPI_Comm_free(&c);
    MPI_Comm_dup(WORLD, &c);
    MPI_Comm bad[] = {stale, MPI_COMM_NULL, NULL, (MPI_Comm)MPI_INT, (MPI_Comm)&n, (MPI_Comm)-1};
    for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
        FAILS(MPI_Comm_size(bad[i], &n), MPI_ERR_COMM);
    CHECK(raised_on == MPI_COMM_SELF);
    FAILS(MPI_Send(&n, 1, MPI_DATATYPE_NULL, 0, 0, c), MPI_ERR_TYPE);
    CHECK(raised_on == c);
    FAILS(MPI_Type_free(&t), MPI_ERR_TYPE);
    MPI_Type_contiguous(1, MPI_INT, &t);
    FAILS(MPI_Bcast(&n, 1, t, 0, c), MPI_ERR_TYPE);
    FAILS(MPI_Allreduce(MPI_IN_PLACE, &n, 1, MPI_INT, MPI_OP_NULL, c), MPI_ERR_OP);
    FAILS(MPI_Allreduce(MPI_IN_PLACE, &n, 1, MPI_FLOAT, MPI_BXOR, c), MPI_ERR_OP);
    FAILS(MPI_Group_size((MPI_Group)&n, &n), MPI_ERR_GROUP);
    FAILS(MPI_Info_set(MPI_INFO_NULL, "a", "b"), MPI_ERR_INFO);
    FAILS(MPI_Win_fence(0, MPI_WIN_NULL), MPI_ERR_WIN);
    FAILS(MPI_Comm_set_attr(c, MPI_TAG_UB, NULL), MPI_ERR_KEYVAL);
    FAILS(MPI_Comm_set_errhandler(c, MPI_ERRHANDLER_NULL), MPI_ERR_ERRHANDLER);
    FAILS(MPI_Session_get_num_psets(MPI_SESSION_NULL, MPI_INFO_NULL, &n), MPI_ERR_SESSION);
    FAILS(MPI_Free_mem(&n), MPI_ERR_BASE);
    CHECK(MPI_File_sync(MPI_FILE_NULL) == MPI_ERR_FILE);
    MPI_Isend(&n, 1, MPI_INT, MPI_PROC_NULL, 0, c, &r);
    used = r;
    MPI_Wait(&r, IGNORE);
    FAILS(MPI_Wait(&used, IGNORE), MPI_ERR_REQUEST);
}

static void bad_arguments(void) {
    int n = 0;
    MPI_Request r;
    MPI_Datatype t;
    FAILS(MPI_Send(&n, 1, MPI_INT, size, 0, WORLD), MPI_ERR_RANK);
    FAILS(MPI_Send(&n, 1, MPI_INT, -(1 << 30) + 1, 0, WORLD), MPI_ERR_RANK);
    FAILS(MPI_Isend(&n, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD, &r), MPI_ERR_RANK);
    FAILS(MPI_Irecv(&n, 1, MPI_INT, 0, -7, WORLD, &r), MPI_ERR_TAG);
    FAILS(MPI_Send(&n, -1, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    FAILS(MPI_Send_c(&n, 1LL << 62, MPI_INT, 0, 0, WORLD), MPI_ERR_COUNT);
    FAILS(MPI_Recv(NULL, 1, MPI_INT, 0, 0, WORLD, IGNORE), MPI_ERR_BUFFER);
    FAILS(MPI_Bcast(MPI_IN_PLACE, 1, MPI_INT, 0, WORLD), MPI_ERR_BUFFER);
    FAILS(MPI_Bcast(&n, 1, MPI_INT, size, WORLD), MPI_ERR_ROOT);
    FAILS(MPI_Comm_rank(WORLD, NULL), MPI_ERR_ARG);
    FAILS(MPI_Isend(&n, 1, MPI_INT, 0, 0, WORLD, NULL), MPI_ERR_ARG);
    FAILS(MPI_Waitall(2, NULL, MPI_STATUSES_IGNORE), MPI_ERR_ARG);
    FAILS(MPI_Type_indexed(2, NULL, NULL, MPI_INT, &t), MPI_ERR_ARG);
    FAILS(MPI_Allgatherv(&n, 1, MPI_INT, &n, NULL, NULL, MPI_INT, WORLD), MPI_ERR_ARG);
    FAILS(MPI_Cartdim_get(WORLD, &n), MPI_ERR_TOPOLOGY);
    FAILS(MPI_Abi_set_fortran_info(MPI_INFO_NULL), MPI_ERR_UNSUPPORTED_OPERATION);
    CHECK(MPI_Barrier(WORLD) == MPI_SUCCESS);
}

static void truncation(void) {
    int data[2] = {0}, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Request r[2];
    MPI_Status s[2];
    MPI_Isend(data, 2, MPI_INT, 1 - rank, 0, WORLD, &r[0]);
    MPI_Irecv(&length, 1, MPI_INT, 1 - rank, 0, WORLD, &r[1]);
    CHECK(MPI_Waitall(2, r, s) == MPI_ERR_IN_STATUS && raised == MPI_ERR_TRUNCATE);
    CHECK(raised_on == WORLD && s[0].MPI_ERROR == MPI_SUCCESS && s[1].MPI_ERROR == MPI_ERR_TRUNCATE);
    MPI_Error_string(MPI_ERR_IN_STATUS, text, &length);
    CHECK(strstr(text, "MPI_Waitall") && strstr(text, "truncated"));
}

static void added_codes(void) {
    int class, code, found, length;
    char text[MPI_MAX_ERROR_STRING];
    MPI_Add_error_class(&class);
    MPI_Add_error_code(class, &code);
    MPI_Add_error_string(code, "mine");
    MPI_Error_class(code, &found);
    MPI_Error_string(code, text, &length);
    CHECK(found == class && !strcmp(text, "mine") && MPI_Comm_call_errhandler(WORLD, code) == MPI_SUCCESS && raised == code);
}

int main(void) {
    MPI_Errhandler h;
    begin();
    MPI_Comm_create_errhandler(handler, &h);
    MPI_Comm_set_errhandler(WORLD, h);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, h);
    MPI_Errhandler_free(&h);
    bad_handles();
    bad_arguments();
    truncation();
    added_codes();
    return end();
}
