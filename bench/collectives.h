/* The wide rows of peerbench.c that are one collective. */

/* In the rooted rows, the root moves on by one rank each call. */
static void reduce(long n) {
  for (long i = 0; i < n; i++) {
    out[LAST] = (double)i;
    MPI_Reduce(out, in, doubles(), MPI_DOUBLE, MPI_SUM, (int)(i % size), WORLD);
    expect(rank != i % size || in[LAST] == i * size, "reduce");
  }
}

static void gather(long n) {
  for (long i = 0; i < n; i++) {
    out[LAST] = (double)i;
    MPI_Gather(out, doubles(), MPI_DOUBLE, in, doubles(), MPI_DOUBLE, (int)(i % size), WORLD);
    expect(rank != i % size || in[NEXT * doubles() + LAST] == i, "gather");
  }
}

static void scatter(long n) {
  for (long i = 0; i < n; i++) {
    MPI_Scatter(out, doubles(), MPI_DOUBLE, in, doubles(), MPI_DOUBLE, (int)(i % size), WORLD);
    expect(in[LAST] == i % size + 1, "scatter");
  }
}

static void scan(long n) {
  for (long i = 0; i < n; i++) {
    out[LAST] = (double)i;
    MPI_Scan(out, in, doubles(), MPI_DOUBLE, MPI_SUM, WORLD);
    expect(in[LAST] == i * (rank + 1), "scan");
  }
}

static void exscan(long n) {
  for (long i = 0; i < n; i++) {
    out[LAST] = (double)i;
    MPI_Exscan(out, in, doubles(), MPI_DOUBLE, MPI_SUM, WORLD);
    expect(rank == 0 || in[LAST] == i * rank, "exscan");
  }
}

/* BYTES is one rank's part of the result. */
static void reducescatter(long n) {
  for (long i = 0; i < n; i++) {
    for (int r = 0; r < size; r++) out[r * doubles()] = (double)i;
    MPI_Reduce_scatter_block(out, in, doubles(), MPI_DOUBLE, MPI_SUM, WORLD);
    expect(in[0] == i * size, "reducescatter");
  }
}

/* In the v rows a rank's share grows with its number, up to BYTES. */
static int share(int r) { return (doubles() * (r + 1) + size - 1) / size; }

static void lay_out(const int *counts, int *starts) {
  for (int r = 0, at = 0; r < size; at += counts[r++]) starts[r] = at;
}

static void shares(int *counts, int *starts) {
  for (int r = 0; r < size; r++) counts[r] = share(r);
  lay_out(counts, starts);
}

static void gatherv(long n) {
  int counts[size], starts[size];
  shares(counts, starts);
  for (long i = 0; i < n; i++) {
    out[0] = (double)i;
    MPI_Gatherv(out, counts[rank], MPI_DOUBLE, in, counts, starts, MPI_DOUBLE, (int)(i % size), WORLD);
    expect(rank != i % size || in[starts[NEXT]] == i, "gatherv");
  }
}

static void scatterv(long n) {
  int counts[size], starts[size];
  shares(counts, starts);
  for (long i = 0; i < n; i++) {
    MPI_Scatterv(out, counts, starts, MPI_DOUBLE, in, counts[rank], MPI_DOUBLE, (int)(i % size), WORLD);
    expect(in[0] == i % size + 1, "scatterv");
  }
}

static void reducescatterv(long n) {
  int counts[size], starts[size];
  shares(counts, starts);
  for (long i = 0; i < n; i++) {
    for (int r = 0; r < size; r++) out[starts[r]] = (double)i;
    MPI_Reduce_scatter(out, in, counts, MPI_DOUBLE, MPI_SUM, WORLD);
    expect(in[0] == i * size, "reducescatterv");
  }
}

/* In this row and the next, the receivers have to learn the counts. */
static void allgatherv(long n) {
  int mine = share(rank), counts[size], starts[size];
  for (long i = 0; i < n; i++) {
    out[0] = (double)i;
    MPI_Allgather(&mine, 1, MPI_INT, counts, 1, MPI_INT, WORLD);
    lay_out(counts, starts);
    MPI_Allgatherv(out, mine, MPI_DOUBLE, in, counts, starts, MPI_DOUBLE, WORLD);
    expect(in[starts[NEXT]] == i, "allgatherv");
  }
}

static void alltoallv(long n) {
  int mine[size], from[size], counts[size], starts[size];
  shares(mine, from);
  for (long i = 0; i < n; i++) {
    out[from[PREVIOUS]] = (double)i;
    MPI_Alltoall(mine, 1, MPI_INT, counts, 1, MPI_INT, WORLD);
    lay_out(counts, starts);
    MPI_Alltoallv(out, mine, from, MPI_DOUBLE, in, counts, starts, MPI_DOUBLE, WORLD);
    expect(in[starts[NEXT]] == i, "alltoallv");
  }
}

static void alltoallw(long n) {
  int counts[size], starts[size];
  MPI_Datatype types[size];
  for (int r = 0; r < size; r++) counts[r] = doubles(), starts[r] = 8 * r * doubles(), types[r] = MPI_DOUBLE;
  for (long i = 0; i < n; i++) {
    out[PREVIOUS * doubles()] = (double)i;
    MPI_Alltoallw(out, counts, starts, types, in, counts, starts, types, WORLD);
    expect(in[NEXT * doubles()] == i, "alltoallw");
  }
}

static MPI_Comm ring(void) {
  static MPI_Comm made = MPI_COMM_NULL;
  if (made == MPI_COMM_NULL) MPI_Cart_create(WORLD, 1, &size, (int[]){1}, 0, &made);
  return made;
}

static void neighborgather(long n) {
  for (long i = 0; i < n; i++) {
    out[0] = (double)(i + rank);
    MPI_Neighbor_allgather(out, doubles(), MPI_DOUBLE, in, doubles(), MPI_DOUBLE, ring());
    expect(in[doubles()] == i + NEXT, "neighborgather");
  }
}

static void neighboralltoall(long n) {
  for (long i = 0; i < n; i++) {
    out[0] = out[doubles()] = (double)(i + rank);
    MPI_Neighbor_alltoall(out, doubles(), MPI_DOUBLE, in, doubles(), MPI_DOUBLE, ring());
    expect(in[doubles()] == i + NEXT, "neighboralltoall");
  }
}

static void ibarrier(long n) {
  MPI_Request r;
  for (long i = 0; i < n; i++) {
    MPI_Ibarrier(WORLD, &r);
    MPI_Wait(&r, MPI_STATUS_IGNORE);
  }
}

static void iallreduce(long n) {
  MPI_Request r;
  for (long i = 0; i < n; i++) {
    out[LAST] = (double)i;
    MPI_Iallreduce(out, in, doubles(), MPI_DOUBLE, MPI_SUM, WORLD, &r);
    MPI_Wait(&r, MPI_STATUS_IGNORE);
    expect(in[LAST] == i * size, "iallreduce");
  }
}

static void ibcast(long n) {
  MPI_Request r;
  for (long i = 0; i < n; i++) {
    if (rank == i % size) in[LAST] = (double)i;
    MPI_Ibcast(in, doubles(), MPI_DOUBLE, (int)(i % size), WORLD, &r);
    MPI_Wait(&r, MPI_STATUS_IGNORE);
    expect(in[LAST] == i, "ibcast");
  }
}

static void ialltoall(long n) {
  MPI_Request r;
  for (long i = 0; i < n; i++) {
    out[PREVIOUS * doubles()] = (double)i;
    MPI_Ialltoall(out, doubles(), MPI_DOUBLE, in, doubles(), MPI_DOUBLE, WORLD, &r);
    MPI_Wait(&r, MPI_STATUS_IGNORE);
    expect(in[NEXT * doubles()] == i, "ialltoall");
  }
}
