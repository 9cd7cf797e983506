#include "check.h"

static void throw_code(MPI_Comm *, int *code, ...) { throw *code; }

int main() {
    MPI_Errhandler handler;
    int caught = 0;
    begin();
    MPI_Comm_create_errhandler(throw_code, &handler);
    MPI_Comm_set_errhandler(WORLD, handler);
    try {
        MPI_Send(nullptr, 0, MPI_INT, size, 0, WORLD);
    } catch (int code) {
        caught = code;
    }
    CHECK(caught == MPI_ERR_RANK);
    return end();
}
