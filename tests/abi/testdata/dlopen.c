#include <dlfcn.h>

#include "check.h"

#define LATE(name) ((__typeof__(name) *)dlsym(library, #name))

int main(int argc, char **argv) {
    int sum;
    void *library = dlopen(argv[1], RTLD_NOW | RTLD_LOCAL);
    CHECK(library);
    LATE(MPI_Init)(NULL, NULL);
    LATE(MPI_Comm_rank)(WORLD, &rank);
    LATE(MPI_Allreduce)(&(int){rank + 1}, &sum, 1, MPI_INT, MPI_SUM, WORLD);
    LATE(MPI_Finalize)();
    CHECK(sum == 3 && dlclose(library) == 0);
    if (rank == 0)
        puts("ok");
}
