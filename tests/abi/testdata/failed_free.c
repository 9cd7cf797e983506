/* Freeing a window and closing a file fail because a peer has died. Each handler can still
 * ask about its object, but not free it again, and the program's handle is null afterwards. */
#include <signal.h>

#include "check.h"

static int calls, depth;

static void on_win(MPI_Win *win, int *code, ...) {
    if (depth)
        return;
    int *unit, found;
    MPI_Win copy = *win;
    depth++, calls++;
    CHECK(!MPI_Win_get_attr(*win, MPI_WIN_DISP_UNIT, &unit, &found) && found && *unit == 4);
    CHECK(MPI_Win_free(&copy) == MPI_ERR_WIN);
    depth--;
}

static void on_file(MPI_File *file, int *code, ...) {
    if (depth)
        return;
    int amode;
    MPI_File copy = *file;
    depth++, calls++;
    CHECK(!MPI_File_get_amode(*file, &amode) && amode & MPI_MODE_RDWR);
    CHECK(MPI_File_close(&copy) == MPI_ERR_FILE);
    depth--;
}

int main(int argc, char **argv) {
    int memory;
    MPI_Win win;
    MPI_File file;
    MPI_Errhandler for_win, for_file;
    begin();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Win_create(&memory, 4, 4, MPI_INFO_NULL, WORLD, &win);
    CHECK(!MPI_File_open(WORLD, argv[1], MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file));
    MPI_Win_create_errhandler(on_win, &for_win);
    MPI_File_create_errhandler(on_file, &for_file);
    MPI_Win_set_errhandler(win, for_win);
    MPI_File_set_errhandler(file, for_file);
    if (rank == 1) {
        MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE);
        raise(SIGKILL);
    }
    MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD);
    CHECK(MPI_Win_free(&win) == MPI_ERR_PROC_ABORTED && win == MPI_WIN_NULL);
    CHECK(MPI_File_close(&file) == MPI_ERR_PROC_ABORTED && file == MPI_FILE_NULL);
    CHECK(calls == 2);
    puts("survived");
    return 0;
}
