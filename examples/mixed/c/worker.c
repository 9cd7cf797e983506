/* A worker integrates its share of 4/(1+x*x) from 0 to 1. Rank 0 is in Go. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);

    int64_t steps;
    MPI_Bcast(&steps, 1, MPI_INT64_T, 0, MPI_COMM_WORLD);

    char greeting[64];
    int length = snprintf(greeting, sizeof greeting, "rank %d works in C", rank);
    MPI_Send(greeting, length, MPI_CHAR, 0, 0, MPI_COMM_WORLD);

    double part = 0, pi;
    for (int64_t i = rank - 1; i < steps; i += size - 1) {
        double x = (i + 0.5) / steps;
        part += 4 / (1 + x * x) / steps;
    }
    MPI_Allreduce(&part, &pi, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return MPI_Finalize();
}
