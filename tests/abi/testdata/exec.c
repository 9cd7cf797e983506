/* The program starts itself again before MPI_Init, and so do the children that it spawns.
 * Before the exec, and after MPI_Init, it runs itself as a helper, which must be no rank. */
#include <unistd.h>

#include "check.h"

static void run_helper(const char *self) {
    setenv("SELF", self, 1);
    CHECK(system("\"$SELF\" helper") == 0);
}

int main(int argc, char **argv) {
    MPI_Comm parent, children;
    if (argc == 1) {
        run_helper(argv[0]);
        CHECK(execl(argv[0], argv[0], "again", NULL) == 0);
    }
    begin();
    MPI_Comm_get_parent(&parent);
    if (!strcmp(argv[1], "helper")) {
        CHECK(size == 1 && parent == MPI_COMM_NULL);
        return MPI_Finalize();
    }
    CHECK(size == 2);
    run_helper(argv[0]);
    if (parent != MPI_COMM_NULL) {
        MPI_Comm_disconnect(&parent);
        return MPI_Finalize();
    }
    MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, WORLD, &children, MPI_ERRCODES_IGNORE);
    MPI_Comm_disconnect(&children);
    return end();
}
