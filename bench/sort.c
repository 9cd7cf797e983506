/* The twin of examples/sort: mpiexec -n N sort -time -keys TOTAL */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define WORLD MPI_COMM_WORLD
typedef uint64_t key;

/* A quicksort for random keys. The C library's would pay a call for each comparison. */
static void sort(key *k, long n) {
  while (n > 12) {
    long i = -1, j = n;
    for (key pivot = k[(n - 1) / 2];;) {
      while (k[++i] < pivot) {}
      while (k[--j] > pivot) {}
      if (i >= j) break;
      key held = k[i];
      k[i] = k[j], k[j] = held;
    }
    sort(k, j + 1), k += j + 1, n -= j + 1;
  }
  for (long i = 1, j; i < n; i++) {
    key held = k[i];
    for (j = i; j > 0 && k[j - 1] > held; j--) k[j] = k[j - 1];
    k[j] = held;
  }
}

static void merge(key *to, const key *a, const key *b, const key *end) {
  for (const key *middle = b; a < middle || b < end;) *to++ = b == end || (a < middle && *a <= *b) ? *a++ : *b++;
}

static void lay_out(int ranks, const int *counts, int *starts) {
  starts[0] = 0;
  for (int r = 0; r < ranks; r++) starts[r + 1] = starts[r] + counts[r];
}

int main(int argc, char **argv) {
  long total = atol(argv[argc - 1]);
  int ranks, rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_size(WORLD, &ranks);
  MPI_Comm_rank(WORLD, &rank);
  long n = total * (rank + 1) / ranks - total * rank / ranks;
  key *keys = malloc(n * sizeof *keys), mine[4 * ranks], samples[4 * ranks * ranks];
  srandom(rank + 1);
  for (long i = 0; i < n; i++) keys[i] = (key)random() << 33 ^ (key)random();
  MPI_Barrier(WORLD);

  double start = MPI_Wtime();
  int taken = 4 * ranks, counts[ranks], starts[ranks + 1], outgoing[ranks], cuts[ranks + 1];
  sort(keys, n);
  for (int i = 0; i < taken; i++) mine[i] = keys[i * n / taken];
  double talking = -MPI_Wtime();
  MPI_Allgather(&taken, 1, MPI_INT, counts, 1, MPI_INT, WORLD);
  lay_out(ranks, counts, starts);
  MPI_Allgatherv(mine, taken, MPI_UINT64_T, samples, counts, starts, MPI_UINT64_T, WORLD);
  talking += MPI_Wtime();

  sort(samples, starts[ranks]);
  cuts[0] = 0;
  for (int r = 1; r <= ranks; r++) {
    long low = r < ranks ? cuts[r - 1] : n;
    for (long high = n, middle; middle = (low + high) / 2, low < high;)
      keys[middle] < samples[r * taken] ? (low = middle + 1) : (high = middle);
    cuts[r] = (int)low, outgoing[r - 1] = cuts[r] - cuts[r - 1];
  }
  talking -= MPI_Wtime();
  MPI_Alltoall(outgoing, 1, MPI_INT, counts, 1, MPI_INT, WORLD);
  lay_out(ranks, counts, starts);
  key *from = malloc(starts[ranks] * sizeof *from);
  MPI_Alltoallv(keys, outgoing, cuts, MPI_UINT64_T, from, counts, starts, MPI_UINT64_T, WORLD);
  talking += MPI_Wtime();

  n = starts[ranks], keys = realloc(keys, n * sizeof *keys);
  for (int width = 1; width < ranks; width *= 2) {
    for (int r = 0; r < ranks; r += 2 * width)
      merge(keys + starts[r], from + starts[r], from + starts[r + width < ranks ? r + width : ranks],
            from + starts[r + 2 * width < ranks ? r + 2 * width : ranks]);
    key *merged = keys;
    keys = from, from = merged;
  }
  double times[2] = {MPI_Wtime() - start, -talking};
  for (long i = 1; i < n; i++)
    if (from[i - 1] > from[i]) MPI_Abort(WORLD, 1);
  MPI_Allreduce(MPI_IN_PLACE, times, 2, MPI_DOUBLE, MPI_MAX, WORLD);
  if (rank == 0) printf("total\t%.6f s\ncommunication\t%.6f s\n", times[0], -times[1]);
  return MPI_Finalize();
}
