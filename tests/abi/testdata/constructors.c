/* A constructor that one rank cannot carry out fails on all, and leaves the communicator usable. */
#include "check.h"

#include <sys/resource.h>
#include <unistd.h>

static int culprit;

#define BAD(bad, good) (rank == culprit ? (bad) : (good))

#define ALL_FAIL(call, class) \
    do { \
        int sum; \
        CHECK((call) == BAD(class, MPI_ERR_ARG)); \
        CHECK(MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, WORLD) == MPI_SUCCESS); \
        CHECK(sum == size * (size - 1) / 2); \
    } while (0)

static const MPI_Info no_info = MPI_INFO_NULL, bad_info = (MPI_Info)0x7777;

static int idup(MPI_Info info) {
    MPI_Comm c;
    MPI_Request r;
    int failure = MPI_Comm_idup_with_info(WORLD, info, &c, &r);
    if (failure == MPI_SUCCESS) {
        failure = MPI_Wait(&r, IGNORE);
        MPI_Comm_free(&c);
    }
    return failure;
}

static void communicators(void) {
    MPI_Comm c;
    MPI_Group all;
    int zero = 0, one = 1, far = 99, *none = MPI_UNWEIGHTED;
    char text[MPI_MAX_ERROR_STRING], who[32];
    MPI_Comm_group(WORLD, &all);
    ALL_FAIL(MPI_Comm_split(WORLD, BAD(-7, 0), 0, &c), MPI_ERR_ARG);
    MPI_Error_string(MPI_ERR_ARG, text, &(int){0});
    sprintf(who, "on rank %d", culprit);
    CHECK(strstr(text, "-7") && (rank == culprit || strstr(text, who)));
    ALL_FAIL(MPI_Comm_dup(WORLD, BAD(NULL, &c)), MPI_ERR_ARG);
    ALL_FAIL(MPI_Comm_dup_with_info(WORLD, BAD(bad_info, no_info), &c), MPI_ERR_INFO);
    ALL_FAIL(idup(BAD(bad_info, no_info)), MPI_ERR_INFO);
    ALL_FAIL(MPI_Comm_split_type(WORLD, BAD(-7, MPI_COMM_TYPE_SHARED), 0, no_info, &c), MPI_ERR_ARG);
    ALL_FAIL(MPI_Comm_create(WORLD, BAD(MPI_GROUP_NULL, all), &c), MPI_ERR_GROUP);
    ALL_FAIL(MPI_Cart_create(WORLD, 1, BAD(&far, &size), &zero, 0, &c), MPI_ERR_DIMS);
    ALL_FAIL(MPI_Graph_create(WORLD, 1, &one, BAD(&far, &zero), 0, &c), MPI_ERR_RANK);
    ALL_FAIL(MPI_Dist_graph_create(WORLD, 1, &rank, &one, BAD(&far, &zero), none, no_info, 0, &c), MPI_ERR_RANK);
    ALL_FAIL(MPI_Dist_graph_create_adjacent(WORLD, 1, BAD(&far, &rank), none, 1, &rank, none, no_info, 0, &c), MPI_ERR_RANK);
    ALL_FAIL(MPI_Comm_spawn("true", MPI_ARGV_NULL, 1, no_info, BAD(far, 0), WORLD, &c, MPI_ERRCODES_IGNORE), MPI_ERR_ROOT);
    ALL_FAIL(MPI_Comm_connect("nowhere", no_info, BAD(far, 0), WORLD, &c), MPI_ERR_ROOT);
    MPI_Group_free(&all);
}

static void intercommunicators(void) {
    MPI_Comm half, inter, c;
    MPI_Comm_split(WORLD, rank > 0, 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank == 0, 0, &inter);
    ALL_FAIL(MPI_Intercomm_merge(inter, 0, BAD(NULL, &c)), MPI_ERR_ARG);
    ALL_FAIL(MPI_Comm_split(inter, BAD(-7, 0), 0, &c), MPI_ERR_ARG);
    CHECK(MPI_Barrier(inter) == MPI_SUCCESS);
    MPI_Comm_free(&inter);
    MPI_Comm_free(&half);
}

static void windows(void) {
    MPI_Win w;
    void *base;
    char memory[8];
    ALL_FAIL(MPI_Win_allocate(BAD(-1, 8), 1, no_info, WORLD, &base, &w), MPI_ERR_SIZE);
    ALL_FAIL(MPI_Win_allocate_shared(8, BAD(0, 1), no_info, WORLD, &base, &w), MPI_ERR_DISP);
    ALL_FAIL(MPI_Win_create(BAD(NULL, memory), 8, 1, no_info, WORLD, &w), MPI_ERR_BASE);
    ALL_FAIL(MPI_Win_create_dynamic(no_info, WORLD, BAD(NULL, &w)), MPI_ERR_ARG);

    MPI_Win_create(memory, 8, 1, no_info, WORLD, &w);
    MPI_Win_set_errhandler(w, MPI_ERRORS_RETURN);
    CHECK(MPI_Win_fence(BAD(-1, 0), w) == BAD(MPI_ERR_ASSERT, MPI_SUCCESS));
    CHECK(MPI_Win_free(&w) == MPI_SUCCESS);
}

static void files(void) {
    MPI_File f;
    ALL_FAIL(MPI_File_open(WORLD, BAD(NULL, "/dev/null"), MPI_MODE_RDONLY, no_info, &f), MPI_ERR_ARG);
}

/* The culprit has too little address space left, even for its own part. */
static void unmappable(void) {
    enum { part = 64 << 20 };
    struct rlimit before, tight;
    long pages;
    MPI_Win w;
    void *base;
    FILE *usage = fopen("/proc/self/statm", "r");
    CHECK(usage && fscanf(usage, "%ld", &pages) == 1 && fclose(usage) == 0 && getrlimit(RLIMIT_AS, &before) == 0);
    tight = before;
    tight.rlim_cur = pages * sysconf(_SC_PAGESIZE) + part - (1 << 20);
    CHECK(setrlimit(RLIMIT_AS, BAD(&tight, &before)) == 0);
    CHECK(MPI_Win_allocate(BAD(part, 8), 1, no_info, WORLD, &base, &w) == MPI_ERR_NO_MEM);
    CHECK(MPI_Win_allocate_shared(BAD(8, part / 2), 1, no_info, WORLD, &base, &w) == MPI_ERR_NO_MEM);
    CHECK(setrlimit(RLIMIT_AS, &before) == 0);
    CHECK(MPI_Barrier(WORLD) == MPI_SUCCESS);
}

/* MPI_PROC_NULL stands for rank 1, the first with memory, whether or not that can be reached. */
static void query(void) {
    char memory[32];
    MPI_Aint bytes;
    int unit;
    void *own, *base, *first;
    MPI_Win w;
    MPI_Win_create(memory, 16 * rank, 1 + rank, no_info, WORLD, &w);
    MPI_Win_shared_query(w, MPI_PROC_NULL, &bytes, &unit, &base);
    CHECK(unit == 2 && bytes == (rank == 1 ? 16 : 0) && base == (rank == 1 ? memory : NULL));
    MPI_Win_free(&w);

    MPI_Win_allocate_shared(16 * rank, 1 + rank, no_info, WORLD, &own, &w);
    MPI_Win_shared_query(w, 1, &bytes, &unit, &first);
    MPI_Win_shared_query(w, MPI_PROC_NULL, &bytes, &unit, &base);
    CHECK(unit == 2 && bytes == 16 && base == first && (rank == 0 || (char *)own == (char *)base + 16 * (rank - 1)));
    MPI_Win_free(&w);
}

int main(void) {
    MPI_Comm c, unused;
    begin();
    CHECK(size == 3);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    query();
    for (culprit = 0; culprit < size; culprit++) {
        communicators();
        intercommunicators();
        windows();
        files();
#ifdef __linux__
        unmappable();
#endif
    }
    /* Each rank makes a bad call that nobody joins, and the job still ends. */
    for (culprit = 0; culprit < size; culprit++) {
        MPI_Comm_dup(WORLD, &c);
        CHECK(rank != culprit || MPI_Comm_split(c, -7, 0, &unused) == MPI_ERR_ARG);
    }
    return end();
}
