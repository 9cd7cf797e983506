/* relative PARTING CHILD: spawns a child that aborts, after a disconnect if PARTING says so. */
#include <unistd.h>

#include "check.h"

int main(int argc, char **argv) {
    MPI_Comm parent, inter;
    begin();
    MPI_Comm_get_parent(&parent);
    inter = parent;
    if (parent == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[2], (char *[]){argv[1], NULL}, 1, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE);
    MPI_Barrier(inter);
    int disconnects = strcmp(argv[1], "disconnect") == 0;
    if (disconnects)
        MPI_Comm_disconnect(&inter);
    if (parent != MPI_COMM_NULL) {
        usleep(100 * 1000);
        MPI_Abort(WORLD, 7);
    }
    sleep(disconnects ? 1 : 20);
    puts("survived");
    return MPI_Finalize();
}
