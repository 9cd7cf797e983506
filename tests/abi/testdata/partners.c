/* A bad argument to a call that finds its partners through its arguments leaves none of them waiting. */
#include "check.h"

#include <signal.h>

static int culprit; /* a rank, or size for all of them */

#define GUILTY (rank == culprit || culprit == size)
#define BAD(bad, good) (GUILTY ? (bad) : (good))

static const MPI_Info no_info = MPI_INFO_NULL, bad_info = (MPI_Info)0x7777;
static const MPI_Errhandler returns = MPI_ERRORS_RETURN, bad_handler = (MPI_Errhandler)0x7777;
static MPI_Group all;
static MPI_Comm c;

static void use_and_free(int expected) {
    int one = 1, sum = 0;
    CHECK(MPI_Allreduce(&one, &sum, 1, MPI_INT, MPI_SUM, c) == MPI_SUCCESS && sum == expected);
    MPI_Comm_free(&c);
}

/* The good calls on either side, with the same tag, must take none of the failed one's messages. */
#define ALL_FAIL(bad, class, good, expected) \
    do { \
        CHECK((good) == MPI_SUCCESS); \
        MPI_Comm_free(&c); \
        CHECK((bad) == BAD(class, MPI_ERR_ARG)); \
        CHECK((good) == MPI_SUCCESS); \
        use_and_free(expected); \
    } while (0)

static void groups(void) {
    char text[MPI_MAX_ERROR_STRING], who[32];
#define GROUP(tag, to) MPI_Comm_create_group(WORLD, all, tag, to)
    ALL_FAIL(GROUP(BAD(-7, 3), &c), MPI_ERR_TAG, GROUP(3, &c), size);
    MPI_Error_string(MPI_ERR_ARG, text, &(int){0});
    sprintf(who, "on rank %d", culprit);
    CHECK(GUILTY || (strstr(text, "-7") && strstr(text, who)));
    ALL_FAIL(GROUP(3, BAD(NULL, &c)), MPI_ERR_ARG, GROUP(3, &c), size);
#define FROM(tag, info, handler, to) MPI_Comm_create_from_group(all, tag, info, handler, to)
#define GOOD_FROM FROM("x", no_info, returns, &c)
    ALL_FAIL(FROM(BAD(NULL, "x"), no_info, returns, &c), MPI_ERR_ARG, GOOD_FROM, size);
    ALL_FAIL(FROM("x", BAD(bad_info, no_info), returns, &c), MPI_ERR_INFO, GOOD_FROM, size);
    ALL_FAIL(FROM("x", no_info, BAD(bad_handler, returns), &c), MPI_ERR_ERRHANDLER, GOOD_FROM, size);
    ALL_FAIL(FROM("x", no_info, returns, BAD(NULL, &c)), MPI_ERR_ARG, GOOD_FROM, size);
}

static void intercommunicators(void) {
    MPI_Comm half;
    MPI_Group mine, theirs;
    int others = rank < 2 ? size - 2 : 2;
    MPI_Comm_split(WORLD, rank < 2, 0, &half);
    MPI_Comm_group(half, &mine);
    MPI_Group_difference(all, mine, &theirs);
#define INTER(tag, to) MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, tag, to)
    ALL_FAIL(INTER(BAD(-7, 3), &c), MPI_ERR_TAG, INTER(3, &c), others);
    ALL_FAIL(INTER(3, BAD(NULL, &c)), MPI_ERR_ARG, INTER(3, &c), others);
#define BOTH(tag, info) MPI_Intercomm_create_from_groups(mine, 0, theirs, 0, tag, info, returns, &c)
    ALL_FAIL(BOTH(BAD(NULL, "x"), no_info), MPI_ERR_ARG, BOTH("x", no_info), others);
    ALL_FAIL(BOTH("x", BAD(bad_info, no_info)), MPI_ERR_INFO, BOTH("x", no_info), others);
    MPI_Comm_free(&half);
}

/* Rank 0's bad argument is the one that names its partners, so it never takes part. */
static void never_takes_part(const char *call, const char *ending) {
    MPI_Comm parent, half;
    int failure;
    MPI_Comm_dup(WORLD, &parent);
    MPI_Comm_split(WORLD, rank == 0, 0, &half);
    if (!strcmp(call, "create_group"))
        failure = MPI_Comm_create_group(parent, BAD(MPI_GROUP_NULL, all), 0, &c);
    else if (!strcmp(call, "from_group"))
        failure = MPI_Comm_create_from_group(BAD(MPI_GROUP_NULL, all), "x", no_info, returns, &c);
    else
        failure = MPI_Intercomm_create(half, 0, parent, BAD(99, 0), 0, &c);
    CHECK(failure != MPI_SUCCESS);
    if (!GUILTY) {
        puts("the call failed");
    } else if (!strcmp(ending, "dies")) {
        raise(SIGKILL);
    }
    if (!strcmp(ending, "frees")) {
        MPI_Comm_free(&parent);
        CHECK(MPI_Barrier(WORLD) == MPI_SUCCESS);
    }
}

int main(int argc, char **argv) {
    begin();
    MPI_Comm_set_errhandler(WORLD, returns);
    MPI_Comm_group(WORLD, &all);
    if (argc > 2) {
        never_takes_part(argv[1], argv[2]);
        return MPI_Finalize();
    }
    for (culprit = 0; culprit <= size; culprit++) {
        groups();
        intercommunicators();
        CHECK(MPI_Barrier(WORLD) == MPI_SUCCESS);
    }
    return end();
}
