/* The wide rows of peerbench.c: what programs do besides the classic benchmarks. Their batches
 * last 5 ms. Each buffer holds BYTES for every rank, and 16 times BYTES for the halo. */
#include <stdatomic.h>
#include <stddef.h>
#include <unistd.h>

#define NEXT ((rank + 1) % size)
#define PREVIOUS ((rank + size - 1) % size)
#define LAST (doubles() - 1)

/* A ping-pong in which every message is received into new memory. */
static void fresh(long n) {
  if (rank > 1) return;
  double *held = calloc(doubles(), sizeof *held);
  for (long i = 0; i < n; i++)
    if (i % 2 == rank) {
      held[LAST] = (double)i;
      MPI_Send(held, doubles(), MPI_DOUBLE, peer, 0, WORLD);
    } else {
      free(held), held = calloc(doubles(), sizeof *held);
      MPI_Recv(held, doubles(), MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
      expect(held[LAST] == i, "fresh");
    }
  free(held);
}

static void freshsum(long n) {
  for (long i = 0; i < n; i++) {
    double *mine = calloc(doubles(), sizeof *mine), *sum = calloc(doubles(), sizeof *sum);
    mine[LAST] = (double)i;
    MPI_Allreduce(mine, sum, doubles(), MPI_DOUBLE, MPI_SUM, WORLD);
    expect(sum[LAST] == i * size, "freshsum");
    free(mine), free(sum);
  }
}

/* A ping-pong of structs that have padding. */
static void structs(long n) {
  struct particle { double x[3]; int id; char kind; } *p = (struct particle *)in;
  int count = (int)(bytes / sizeof *p);
  MPI_Datatype t;
  if (rank > 1) return;
  expect(count > 0, "structs, which needs 32 bytes");
  MPI_Type_create_struct(3, (int[]){3, 1, 1}, (MPI_Aint[]){0, offsetof(struct particle, id), offsetof(struct particle, kind)},
                         (MPI_Datatype[]){MPI_DOUBLE, MPI_INT, MPI_CHAR}, &t);
  MPI_Type_commit(&t);
  for (long i = 0; i < n; i++) {
    if (i % 2 == rank) p[count - 1].id = (int)i, MPI_Send(p, count, t, peer, 0, WORLD);
    else MPI_Recv(p, count, t, peer, 0, WORLD, MPI_STATUS_IGNORE);
    expect(p[count - 1].id == i, "structs");
  }
  MPI_Type_free(&t);
}

static atomic_int churning;
static void *churn(void *unused) {
  static void *live[4096];
  for (unsigned i = 0; churning; i++) free(live[i % 4096]), live[i % 4096] = calloc(1, 256);
  return unused;
}

/* A ping-pong while another thread of rank 1 allocates without pause. */
static void garbage(long n) {
  pthread_t t;
  if (rank == 1) churning = 1, pthread_create(&t, NULL, churn, NULL);
  pingpong(n);
  if (rank == 1) churning = 0, pthread_join(t, NULL);
}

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

/* Persistent requests swap a contiguous edge and a column with both neighbours in a ring. */
static void halo(long n) {
  MPI_Request r[8];
  MPI_Datatype column;
  double *edges = calloc(4 * doubles(), sizeof *edges);
  MPI_Type_vector(doubles(), 1, 16, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  for (int side = 0; side < 2; side++) {
    int to = side ? PREVIOUS : NEXT, from = side ? NEXT : PREVIOUS;
    MPI_Recv_init(edges + side * doubles(), doubles(), MPI_DOUBLE, from, side, WORLD, r + side);
    MPI_Recv_init(in + 15 * side, 1, column, from, 2 + side, WORLD, r + 2 + side);
    MPI_Send_init(edges + (2 + side) * doubles(), doubles(), MPI_DOUBLE, to, side, WORLD, r + 4 + side);
    MPI_Send_init(out + 15 * side, 1, column, to, 2 + side, WORLD, r + 6 + side);
  }
  for (long i = 0; i < n; i++) {
    out[16 * LAST] = edges[2 * doubles()] = (double)i;
    MPI_Startall(8, r);
    MPI_Waitall(8, r, MPI_STATUSES_IGNORE);
    expect(in[16 * LAST] == i && edges[0] == i, "halo");
  }
  for (int i = 0; i < 8; i++) MPI_Request_free(r + i);
  MPI_Type_free(&column), free(edges);
}

/* The rows VERB-SYNC-MEMORY: every rank makes one access to the next, and completes it. */
static MPI_Win window;
static char verb;
static int fenced;
static double accumulated;

static void one_sided(long n) {
  fenced ? MPI_Win_fence(0, window) : MPI_Win_lock_all(0, window);
  for (long i = 0; i < n; i++) {
    if (verb == 'p') MPI_Put(out, doubles(), MPI_DOUBLE, NEXT, 0, doubles(), MPI_DOUBLE, window);
    else if (verb == 'g') MPI_Get(in, doubles(), MPI_DOUBLE, NEXT, 0, doubles(), MPI_DOUBLE, window);
    else MPI_Accumulate(out, doubles(), MPI_DOUBLE, NEXT, 0, doubles(), MPI_DOUBLE, MPI_SUM, window);
    fenced ? MPI_Win_fence(0, window) : MPI_Win_flush(NEXT, window);
  }
  MPI_Get(in, 1, MPI_DOUBLE, NEXT, LAST, 1, MPI_DOUBLE, window);
  fenced ? MPI_Win_fence(0, window) : MPI_Win_unlock_all(window);
  accumulated += (double)n * (rank + 1);
  expect(in[0] == (verb == 'p' ? rank + 1 : verb == 'g' ? -1 : accumulated - 1), "a one-sided row");
}

static void open_window(const char *name) {
  double *part = out + doubles();
  verb = name[0], fenced = strstr(name, "fence") != NULL, accumulated = 0;
  if (strstr(name, "user")) MPI_Win_create(part, 8 * (MPI_Aint)doubles(), 8, MPI_INFO_NULL, WORLD, &window);
  else MPI_Win_allocate(8 * (MPI_Aint)doubles(), 8, MPI_INFO_NULL, WORLD, &part, &window);
  for (int j = 0; j < doubles(); j++) part[j] = -1;
}

/* The ranks' BYTES interleave in a file, in pieces of 64 bytes. */
static MPI_File file;

static void filewrite(long n) {
  for (long i = 0; i < n; i++) MPI_File_write_at_all(file, 0, out, doubles(), MPI_DOUBLE, MPI_STATUS_IGNORE);
}

static void fileread(long n) {
  for (long i = 0; i < n; i++) {
    in[LAST] = 0;
    MPI_File_read_at_all(file, 0, in, doubles(), MPI_DOUBLE, MPI_STATUS_IGNORE);
    expect(in[LAST] == rank + 1, "a file row");
  }
}

static void open_file(void) {
  char name[4096];
  MPI_Datatype piece, step;
  snprintf(name, sizeof name, "%s/peerbench-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
  if (rank == 0) close(mkstemp(name));
  MPI_Bcast(name, sizeof name, MPI_CHAR, 0, WORLD);
  expect(MPI_File_open(WORLD, name, MPI_MODE_RDWR | MPI_MODE_DELETE_ON_CLOSE, MPI_INFO_NULL, &file) == MPI_SUCCESS, "open");
  MPI_Type_contiguous(8, MPI_DOUBLE, &piece);
  MPI_Type_create_resized(piece, 0, 64 * size, &step);
  MPI_Type_commit(&step);
  MPI_File_set_view(file, 64 * rank, MPI_DOUBLE, step, "native", MPI_INFO_NULL);
  MPI_Type_free(&piece), MPI_Type_free(&step);
  filewrite(1);
}

/* A ping-pong of a record with a number, a name and BYTES of values, packed by hand. */
static void obj(long n) {
  struct { long id, letters, count; } head = {0, 8, doubles()};
  if (rank > 1) return;
  char *name = strdup("a record"), *message;
  double *values = malloc(8 * doubles());
  for (int j = 0; j < doubles(); j++) values[j] = 0.1;
  for (long i = 0; i < n; i++) {
    int length = (int)(sizeof head + head.letters + 8 * head.count);
    if (i % 2 == rank) {
      head.id = i, values[LAST] = (double)i + 0.1, message = malloc(length);
      memcpy(message, &head, sizeof head);
      memcpy(message + sizeof head, name, head.letters);
      memcpy(message + sizeof head + head.letters, values, 8 * head.count);
      MPI_Send(message, length, MPI_BYTE, peer, 0, WORLD);
    } else {
      MPI_Status status;
      MPI_Probe(peer, 0, WORLD, &status);
      MPI_Get_count(&status, MPI_BYTE, &length);
      MPI_Recv(message = malloc(length), length, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
      memcpy(&head, message, sizeof head);
      free(name), name = strndup(message + sizeof head, head.letters);
      free(values), values = memcpy(malloc(8 * head.count), message + sizeof head + head.letters, 8 * head.count);
      expect(head.id == i && values[LAST] == (double)i + 0.1, "obj");
    }
    free(message);
  }
  free(name), free(values);
}

/* One operation is a task of BYTES that rank 0 gives to an idle rank, which returns its last value. */
static void pool(long n) {
  enum { TASK, STOP };
  MPI_Status status;
  double result, total = 0;
  while (rank > 0) {
    MPI_Recv(in, doubles(), MPI_DOUBLE, 0, MPI_ANY_TAG, WORLD, &status);
    if (status.MPI_TAG == STOP) return;
    MPI_Send(in + LAST, 1, MPI_DOUBLE, 0, TASK, WORLD);
  }
  for (long i = 0; i < n + size - 1; i++) {
    int worker = (int)i + 1;
    if (i >= size - 1) { /* every worker has had a task, or been stopped */
      MPI_Recv(&result, 1, MPI_DOUBLE, MPI_ANY_SOURCE, TASK, WORLD, &status);
      worker = status.MPI_SOURCE, total += result;
    }
    MPI_Send(out, i < n ? doubles() : 0, MPI_DOUBLE, worker, i < n ? TASK : STOP, WORLD);
  }
  expect(total == n, "pool");
}

#define ROW(run) {#run, run}
#define ONE_SIDED(verb) \
  {verb "-flush-alloc", one_sided}, {verb "-fence-alloc", one_sided}, {verb "-flush-user", one_sided}, {verb "-fence-user", one_sided}

static const struct row wide_rows[] = {
    ROW(fresh),    ROW(freshsum),    ROW(structs),     ROW(garbage),    ROW(reduce),     ROW(gather),
    ROW(scatter),  ROW(scan),        ROW(gatherv),     ROW(scatterv),   ROW(allgatherv), ROW(alltoallv),
    ROW(ibcast),   ROW(iallreduce),  ROW(ialltoall),   ROW(halo),       ROW(filewrite),  ROW(fileread),
    ONE_SIDED("put"), ONE_SIDED("get"), ONE_SIDED("acc"), ROW(obj),     ROW(pool)};

static double run_wide(const struct row *row) {
  int has_file = row->run == filewrite || row->run == fileread;
  allocate(row->run == halo ? 16 : size + 1);
  if (row->run == one_sided) open_window(row->name);
  if (has_file) open_file();
  double t = measure(row->run, 0.005);
  if (row->run == one_sided) MPI_Win_free(&window);
  if (has_file) fileread(1), MPI_File_close(&file);
  free(out), free(in);
  return t;
}
