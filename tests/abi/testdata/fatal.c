#include "check.h"

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "early"))
        MPI_Barrier(WORLD);
    begin();
    if (rank == 1) {
        printf("last words");
        if (!strcmp(argv[1], "abort"))
            MPI_Abort(WORLD, 42);
        MPI_Send(NULL, 0, MPI_INT, 7, 0, WORLD);
    }
    return end();
}
