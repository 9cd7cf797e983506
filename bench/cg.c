/* The twin of examples/cg: mpiexec -n N cg -time -size CELLS */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static MPI_Comm grid;
static int size[3], shape[3];
static double talking;

#define EACH_CELL(c)                     \
  for (int i = 1; i <= size[0]; i++)     \
    for (int j = 1; j <= size[1]; j++)   \
      for (int c = (i * shape[1] + j) * shape[2] + 1, end = c + size[2]; c < end; c++)

static double *vector(double value) {
  double *v = calloc((size_t)shape[0] * shape[1] * shape[2], sizeof *v);
  EACH_CELL(c) v[c] = value;
  return v;
}

static double sum(double mine) {
  double start = MPI_Wtime(), all;
  MPI_Allreduce(&mine, &all, 1, MPI_DOUBLE, MPI_SUM, grid);
  talking += MPI_Wtime() - start;
  return all;
}

static MPI_Datatype face(int dim, int at) {
  int start[3] = {1, 1, 1}, part[3] = {size[0], size[1], size[2]};
  MPI_Datatype t;
  start[dim] = at, part[dim] = 1;
  MPI_Type_create_subarray(3, shape, part, start, MPI_ORDER_C, MPI_DOUBLE, &t);
  MPI_Type_commit(&t);
  return t;
}

int main(int argc, char **argv) {
  int n = atoi(argv[argc - 1]), ranks, rank, dims[3] = {0}, coords[3], steps = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  MPI_Dims_create(ranks, 3, dims);
  MPI_Cart_create(MPI_COMM_WORLD, 3, dims, (int[3]){0}, 0, &grid);
  MPI_Comm_rank(grid, &rank);
  MPI_Cart_coords(grid, rank, 3, coords);
  for (int d = 0; d < 3; d++) size[d] = n * (coords[d] + 1) / dims[d] - n * coords[d] / dims[d], shape[d] = size[d] + 2;

  double start = MPI_Wtime(), *x = vector(0), *r = vector(1), *p = vector(1), *q = vector(0);
  MPI_Request halo[12];
  for (int d = 0, before, after; d < 3; d++) {
    MPI_Cart_shift(grid, d, 1, &before, &after);
    MPI_Recv_init(p, 1, face(d, 0), before, 0, grid, halo + 2 * d);
    MPI_Recv_init(p, 1, face(d, size[d] + 1), after, 0, grid, halo + 2 * d + 1);
    MPI_Send_init(p, 1, face(d, 1), before, 0, grid, halo + 2 * d + 6);
    MPI_Send_init(p, 1, face(d, size[d]), after, 0, grid, halo + 2 * d + 7);
  }
  int line = shape[2], plane = shape[1] * shape[2];
  for (double rr = sum(size[0] * size[1] * size[2]), goal = 1e-16 * rr; rr > goal; steps++) {
    double pq = 0, mine = 0, before = rr, since = MPI_Wtime();
    MPI_Startall(12, halo);
    MPI_Waitall(12, halo, MPI_STATUSES_IGNORE);
    talking += MPI_Wtime() - since;
    EACH_CELL(c) {
      q[c] = 6 * p[c] - (p[c - 1] + p[c + 1] + p[c - line] + p[c + line] + p[c - plane] + p[c + plane]);
      pq += p[c] * q[c];
    }
    double alpha = rr / sum(pq);
    EACH_CELL(c) x[c] += alpha * p[c], r[c] -= alpha * q[c], mine += r[c] * r[c];
    double beta = (rr = sum(mine)) / before;
    EACH_CELL(c) p[c] = r[c] + beta * p[c];
  }
  double report[3] = {0, MPI_Wtime() - start, -talking};
  EACH_CELL(c) if (x[c] > report[0]) report[0] = x[c];
  MPI_Allreduce(MPI_IN_PLACE, report, 3, MPI_DOUBLE, MPI_MAX, grid);
  if (rank == 0)
    printf("a cube of %d cells a side took %d steps, and the solution peaks at %.4f\ntotal\t%.6f s\ncommunication\t%.6f s\n",
           n, steps, report[0], report[1], -report[2]);
  return MPI_Finalize();
}
