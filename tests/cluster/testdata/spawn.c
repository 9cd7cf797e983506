// Every rank prints the sum of its world's ranks. The first world also spawns a second.
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
	int rank, sum;
	MPI_Comm other;
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	MPI_Comm_get_parent(&other);
	printf("%s %d\n", other == MPI_COMM_NULL ? "parent" : "child", sum);
	if (other == MPI_COMM_NULL)
		MPI_Comm_spawn(argv[0], MPI_ARGV_NULL, 2, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &other, MPI_ERRCODES_IGNORE);
	MPI_Comm_disconnect(&other);
	return MPI_Finalize();
}
