#include "check.h"

int main(int argc, char **argv) {
    char path[4096];
    unsigned char bytes[4];
    MPI_Datatype alternate, backwards;
    MPI_File f;
    MPI_Offset length;
    MPI_Request r;
    MPI_Status s;
    begin();
    int mine[2] = {rank, rank + 2}, all[8];
    snprintf(path, sizeof path, "%s/data", argv[1]);
    CHECK(MPI_File_open(WORLD, path, MPI_MODE_RDONLY, MPI_INFO_NULL, &f) == MPI_ERR_NO_SUCH_FILE && f == MPI_FILE_NULL);
    CHECK(MPI_File_open(WORLD, path, MPI_MODE_CREATE, MPI_INFO_NULL, &f) == MPI_ERR_AMODE);
    MPI_File_set_errhandler(MPI_FILE_NULL, MPI_ERRORS_ARE_FATAL);
    MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &f);

    MPI_Type_create_indexed_block(2, 1, (int[]){3, 0}, MPI_INT, &backwards);
    MPI_Type_commit(&backwards);
    MPI_File_set_errhandler(f, MPI_ERRORS_RETURN);
    CHECK(MPI_File_set_view(f, 0, MPI_INT, backwards, "native", MPI_INFO_NULL) == MPI_ERR_IO);
    MPI_File_set_errhandler(f, MPI_ERRORS_ARE_FATAL);

    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &alternate);
    MPI_Type_commit(&alternate);
    MPI_File_set_view(f, rank * sizeof(int), MPI_INT, alternate, "native", MPI_INFO_NULL);
    MPI_File_write_all_begin(f, mine, 2, MPI_INT);
    MPI_File_write_all_end(f, mine, &s);
    CHECK(count_of(&s, MPI_INT) == 2);

    MPI_File_set_view(f, 16, MPI_INT, MPI_INT, "external32", MPI_INFO_NULL);
    MPI_File_write_ordered(f, &mine[1], 1, MPI_INT, IGNORE);
    MPI_File_sync(f);
    MPI_File_iread_at(f, 0, all, 8, MPI_INT, &r);
    MPI_Wait(&r, &s);
    CHECK(count_of(&s, MPI_INT) == 2 && all[0] == 2 && all[1] == 3);

    MPI_File_set_view(f, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL);
    MPI_File_read(f, all, 4, MPI_INT, IGNORE);
    MPI_File_seek(f, -4, MPI_SEEK_END);
    MPI_File_read(f, bytes, 4, MPI_BYTE, IGNORE);
    MPI_File_get_size(f, &length);
    CHECK(all[1] == 1 && all[2] == 2 && bytes[0] == 0 && bytes[3] == 3 && length == 24);
    MPI_File_close(&f);
    return end();
}
