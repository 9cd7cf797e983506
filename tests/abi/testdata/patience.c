/* A client that nobody accepts gives up, but not for having waited for its own group. */
#include <unistd.h>

#include "check.h"

int main(void) {
    char port[MPI_MAX_PORT_NAME] = "";
    MPI_Comm inter;
    MPI_Info hints;
    begin();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "timeout", "0.1");
    if (rank == 0)
        MPI_Open_port(MPI_INFO_NULL, port);
    else
        usleep(2500 * 1000); /* longer than a group is waited for once its root has given up */
    CHECK(MPI_Comm_connect(port, hints, 0, WORLD, &inter) == MPI_ERR_PORT);
    CHECK(MPI_Barrier(WORLD) == MPI_SUCCESS);
    return end();
}
