/* The local queries, which must give in a signal handler or a child what they give outside. */
#include "check.h"

struct answers {
    int numbers[24];
    MPI_Aint bounds[2];
    char library[MPI_MAX_LIBRARY_VERSION_STRING], host[MPI_MAX_PROCESSOR_NAME], name[MPI_MAX_OBJECT_NAME];
    char errors[2][MPI_MAX_ERROR_STRING];
};

static struct answers expected;
static MPI_Comm reversed;
static MPI_Group group;
static MPI_Datatype triple;
static int added;

static void ask(struct answers *a) {
    int *n = a->numbers;
    MPI_Comm_rank(WORLD, n++);
    MPI_Comm_rank(reversed, n++);
    MPI_Group_rank(group, n++);
    MPI_Group_size(group, n++);
    MPI_Type_size(triple, n++);
    MPI_Error_class(added, n++);
    MPI_Initialized(n++);
    MPI_Finalized(n++);
    MPI_Query_thread(n++);
    MPI_Is_thread_main(n++);
    MPI_Comm_size(reversed, n++);
    MPI_Comm_test_inter(reversed, n++);
    MPI_Get_version(n, n + 1), n += 2;
    MPI_Abi_get_version(n, n + 1), n += 2;
    MPI_Get_library_version(a->library, n++);
    MPI_Get_processor_name(a->host, n++);
    MPI_Comm_get_name(reversed, a->name, n++);
    MPI_Error_string(MPI_ERR_RANK, a->errors[0], n++);
    MPI_Error_string(added, a->errors[1], n++);
    MPI_Type_get_extent(triple, a->bounds, a->bounds + 1);
}

static void prepare_queries(void) {
    MPI_Comm_split(WORLD, 0, -rank, &reversed);
    MPI_Comm_set_name(reversed, "reversed");
    MPI_Comm_group(reversed, &group);
    MPI_Type_vector(3, 1, 2, MPI_INT, &triple);
    MPI_Add_error_code(MPI_ERR_IO, &added);
    MPI_Add_error_string(added, "the tape is full");
    MPI_Comm_set_errhandler(reversed, MPI_ERRORS_RETURN);
    MPI_Send(NULL, 0, MPI_INT, 777, 0, reversed);
    ask(&expected);

    int back = size - 1 - rank;
    int known[] = {rank, back, back, size, 12, MPI_ERR_IO, 1, 0, MPI_THREAD_MULTIPLE, 1, size, 0, MPI_VERSION, MPI_SUBVERSION};
    CHECK(!memcmp(expected.numbers, known, sizeof known) && expected.bounds[0] == 0 && expected.bounds[1] == 20);
    CHECK(!strcmp(expected.name, "reversed") && strstr(expected.errors[0], "777") && !strcmp(expected.errors[1], "the tape is full"));
}

static void check_queries(void) {
    static struct answers got; /* too large for a small alternate stack */
    memset(&got, 0, sizeof got);
    ask(&got);
    CHECK(!memcmp(&got, &expected, sizeof got) && MPI_Wtime() > 0);
}
