/* The wide rows of peerbench.c that are not one call: what programs do besides the classic benchmarks. */
#include <stdatomic.h>
#include <stddef.h>
#include <unistd.h>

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
