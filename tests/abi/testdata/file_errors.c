/* A bad argument on one rank fails a collective file call on all, and leaves the file usable. */
#include "check.h"
#include <poll.h>

static MPI_File f;
static int culprit;

#define UNLESS_CULPRIT(good, bad) (rank == culprit ? (bad) : (good))

static void check_usable(void) {
    int got = -1, mine = 10 * culprit + rank;
    MPI_Offset at;
    CHECK(!MPI_File_get_position(f, &at) && at == 0);
    CHECK(!MPI_File_get_position_shared(f, &at) && at == 0);
    CHECK(!MPI_File_write_at_all(f, rank, &mine, 1, MPI_INT, IGNORE));
    CHECK(!MPI_File_read_at_all(f, (rank + 1) % size, &got, 1, MPI_INT, IGNORE));
    CHECK(got == 10 * culprit + (rank + 1) % size);
}

static void check_failed(int code, int class) {
    CHECK(rank == culprit ? code == class : code != MPI_SUCCESS);
    check_usable();
}

static void access_badly(int count, MPI_Datatype type, int class) {
    int data[1] = {0}, code;
    MPI_Request r;
    check_failed(MPI_File_write_all(f, data, count, type, IGNORE), class);
    check_failed(MPI_File_read_at_all(f, 0, data, count, type, IGNORE), class);
    check_failed(MPI_File_write_ordered(f, data, count, type, IGNORE), class);
    code = MPI_File_iread_all(f, data, count, type, &r);
    check_failed(code ? code : MPI_Wait(&r, IGNORE), class);
    code = MPI_File_write_at_all_begin(f, 0, data, count, type);
    check_failed(code ? code : MPI_File_write_at_all_end(f, data, IGNORE), class);
    code = MPI_File_read_ordered_begin(f, data, count, type);
    check_failed(code ? code : MPI_File_read_ordered_end(f, data, IGNORE), class);
}

/* The culprit forgets to end its first split collective. */
static void begin_twice(void) {
    int data[2];
    CHECK(!MPI_File_read_at_all_begin(f, 0, data, 1, MPI_INT));
    if (rank != culprit)
        CHECK(!MPI_File_read_at_all_end(f, data, IGNORE));
    int code = MPI_File_read_at_all_begin(f, 0, data + 1, 1, MPI_INT);
    int ending = MPI_File_read_at_all_end(f, data, IGNORE);
    CHECK(rank != culprit || !ending);
    check_failed(code ? code : ending, MPI_ERR_IO);
}

/* The new view starts after the last rank's record, though the others reach the call before it writes. */
static void follow_the_shared_pointer(const char *path) {
    MPI_Offset disp;
    MPI_Datatype etype, filetype;
    char name[MPI_MAX_DATAREP_STRING];
    CHECK(!MPI_File_open(WORLD, path, MPI_MODE_WRONLY | MPI_MODE_SEQUENTIAL, MPI_INFO_NULL, &f));
    if (rank == size - 1) {
        poll(NULL, 0, 50);
        CHECK(!MPI_File_write_shared(f, "record", 6, MPI_BYTE, IGNORE));
    }
    CHECK(!MPI_File_set_view(f, MPI_DISPLACEMENT_CURRENT, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));
    CHECK(!MPI_File_get_view(f, &disp, &etype, &filetype, name) && disp == 6);
    CHECK(!MPI_File_close(&f));
}

int main(int argc, char **argv) {
    const int amode = MPI_MODE_CREATE | MPI_MODE_RDWR;
    char path[4096];
    begin();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    snprintf(path, sizeof path, "%s/data", argv[1]);
    for (culprit = 0; culprit < size; culprit++) {
        MPI_Info info = UNLESS_CULPRIT(MPI_INFO_NULL, (MPI_Info)MPI_INT);
        MPI_Datatype type = UNLESS_CULPRIT(MPI_INT, MPI_DATATYPE_NULL);
        CHECK(MPI_File_open(WORLD, UNLESS_CULPRIT(path, NULL), amode, MPI_INFO_NULL, &f));
        CHECK(MPI_File_open(WORLD, path, UNLESS_CULPRIT(amode, 0), MPI_INFO_NULL, &f));
        CHECK(MPI_File_open(WORLD, path, amode, info, &f));
        CHECK(!MPI_File_open(WORLD, path, amode, MPI_INFO_NULL, &f));
        CHECK(!MPI_File_set_view(f, 0, MPI_INT, MPI_INT, "native", MPI_INFO_NULL));

        access_badly(UNLESS_CULPRIT(1, -1), MPI_INT, MPI_ERR_COUNT);
        access_badly(1, type, MPI_ERR_TYPE);
        access_badly(1, UNLESS_CULPRIT(MPI_INT, MPI_CHAR), MPI_ERR_TYPE);
        begin_twice();
        check_failed(MPI_File_set_view(f, 1, type, MPI_INT, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
        check_failed(MPI_File_set_view(f, 1, MPI_INT, type, "native", MPI_INFO_NULL), MPI_ERR_TYPE);
        check_failed(MPI_File_set_view(f, 1, MPI_INT, MPI_INT, UNLESS_CULPRIT("native", NULL), MPI_INFO_NULL), MPI_ERR_ARG);
        check_failed(MPI_File_set_view(f, 1, MPI_INT, MPI_INT, "native", info), MPI_ERR_INFO);
        check_failed(MPI_File_set_size(f, UNLESS_CULPRIT(0, -1)), MPI_ERR_ARG);
        check_failed(MPI_File_seek_shared(f, 1, UNLESS_CULPRIT(MPI_SEEK_SET, -1)), MPI_ERR_NOT_SAME);
        CHECK(!MPI_File_close(&f));
    }
    follow_the_shared_pointer(path);
    return end();
}
