/* The C half of a job in which all ranks use one file in every way. mixed_files/main.go is the same in Go. */
#include <stdint.h>
#include <unistd.h>

#include "check.h"

#define T MPI_INT64_T

enum { HEADER = 64, PIECES = 100000, RECORD = 512 };

static MPI_File f;
static int next;
static int64_t out[PIECES], in[PIECES];

static MPI_Offset file_size(void) {
    MPI_Offset bytes;
    MPI_File_get_size(f, &bytes);
    MPI_Barrier(WORLD);
    return bytes;
}

/* Each rank sees every size-th element, from the given rank's on. */
static void view_as(int owner) {
    MPI_Datatype tile;
    MPI_Type_create_resized(T, 0, 8 * size, &tile);
    MPI_Type_commit(&tile);
    MPI_File_set_view(f, HEADER + 8 * owner, T, tile, "native", MPI_INFO_NULL);
    MPI_Type_free(&tile);
}

static void check_pieces(int owner, int64_t salt) {
    for (int i = 0; i < PIECES; i++)
        CHECK(in[i] == salt + i * size + owner);
    memset(in, 0, sizeof in);
}

static void fill_pieces(int64_t salt) {
    for (int i = 0; i < PIECES; i++)
        out[i] = salt + i * size + rank;
}

static void sizes_and_offsets(void) {
    int64_t mine = 100 + rank, theirs;
    MPI_File_preallocate(f, 2 * HEADER);
    CHECK(file_size() == 2 * HEADER);
    MPI_File_set_size(f, HEADER);
    CHECK(file_size() == HEADER);
    MPI_File_write_at(f, 8 * rank, &mine, 1, T, IGNORE);
    MPI_File_sync(f);
    MPI_File_read_at_all(f, 8 * next, &theirs, 1, T, IGNORE);
    CHECK(theirs == 100 + next);
}

static void interleaved_views(void) {
    MPI_Request r;
    view_as(rank);
    fill_pieces(1);
    MPI_File_write_all(f, out, PIECES / 2, T, IGNORE);
    MPI_File_iwrite_at_all(f, PIECES / 2, out + PIECES / 2, PIECES / 2, T, &r);
    MPI_Wait(&r, IGNORE);
    view_as(next);
    MPI_File_read_all(f, in, PIECES, T, IGNORE);
    check_pieces(next, 1);

    /* Independent writes, which sieve. */
    view_as(rank);
    fill_pieces(2);
    MPI_File_write(f, out, PIECES, T, IGNORE);
    MPI_File_sync(f);
    view_as(next);
    MPI_File_seek(f, -PIECES, MPI_SEEK_END);
    MPI_File_read(f, in, PIECES, T, IGNORE);
    check_pieces(next, 2);
}

static void shared_pointer(void) {
    int64_t mine[2] = {rank, rank}, got[2], sum;
    MPI_Offset position;
    MPI_File_set_view(f, 0, T, T, "native", MPI_INFO_NULL);
    MPI_File_seek_shared(f, 3, MPI_SEEK_SET);
    MPI_File_write_ordered(f, mine, 2, T, IGNORE);
    MPI_File_write_shared(f, mine, 1, T, IGNORE);
    MPI_File_sync(f);
    MPI_File_get_position_shared(f, &position);
    CHECK(position == 3 + 3 * size);
    MPI_File_seek_shared(f, -3 * size, MPI_SEEK_CUR);
    MPI_File_read_ordered(f, got, 2, T, IGNORE);
    CHECK(got[0] == rank && got[1] == rank);
    MPI_File_read_shared(f, got, 1, T, IGNORE);
    got[0] = 1 << got[0];
    MPI_Allreduce(got, &sum, 1, T, MPI_SUM, WORLD);
    CHECK(sum == (1 << size) - 1);
}

static void atomic_mode(void) {
    int atomic;
    MPI_File_set_atomicity(f, 1);
    MPI_File_get_atomicity(f, &atomic);
    CHECK(atomic);
    for (int turn = 0; turn < 20; turn++) {
        for (int i = 0; i < RECORD; i++)
            out[i] = 100 * turn + rank;
        MPI_File_write_at(f, 1, out, RECORD, T, IGNORE);
        MPI_File_read_at(f, 1, in, RECORD, T, IGNORE);
        for (int i = 0; i < RECORD; i++)
            CHECK(in[i] == in[0]);
    }
}

int main(int argc, char **argv) {
    char name[4096];
    begin();
    next = (rank + 1) % size;
    snprintf(name, sizeof name, "%s/data", argv[1]);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, name, MPI_MODE_RDWR | MPI_MODE_CREATE, MPI_INFO_NULL, &f);
    sizes_and_offsets();
    interleaved_views();
    shared_pointer();
    atomic_mode();
    MPI_File_close(&f);
    MPI_File_open(WORLD, name, MPI_MODE_RDONLY | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &f);
    CHECK(file_size() == HEADER + 8 * PIECES * size);
    MPI_File_close(&f);
    CHECK(access(name, F_OK) != 0);
    return end();
}
