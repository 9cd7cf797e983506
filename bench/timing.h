/* How a row is timed and printed. internal/mpibench/timing.go is the twin. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { BATCHES = 5, PATIENCE = 20 };

/* With -brief MS, the seconds of a batch in every row. The two batches that settle the number of
 * operations then count, and a row takes no more once it has used PATIENCE times as long. */
static double brief;

static double seconds(clockid_t clock) {
  struct timespec t;
  clock_gettime(clock, &t);
  return (double)t.tv_sec + (double)t.tv_nsec * 1e-9;
}

static double batch(void (*run)(long), long n) {
  double t, slowest;
  MPI_Barrier(MPI_COMM_WORLD);
  t = seconds(CLOCK_MONOTONIC);
  run(n);
  if (brief) MPI_Barrier(MPI_COMM_WORLD); /* or ranks that share a core could each time only their own turn */
  t = seconds(CLOCK_MONOTONIC) - t;
  MPI_Allreduce(&t, &slowest, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return slowest;
}

static int ascending(const void *a, const void *b) {
  return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* The seconds of one operation in the median batch, of those that last long enough. */
static double measure(void (*run)(long), double enough) {
  double t[BATCHES];
  long n = 2;
  int taken = brief ? 2 : 0;
  if (brief) enough = brief;
  while ((t[0] = batch(run, n)) < enough || (t[1] = batch(run, n)) < enough) n *= 2; /* twice: one stall must not end it */
  double used = t[0] + t[1];
  while (taken < BATCHES && (!brief || used < PATIENCE * brief)) used += t[taken++] = batch(run, n);
  qsort(t, taken, sizeof *t, ascending);
  return t[(taken - 1) / 2] / (double)n;
}

/* Guards against timing another library by mistake. */
static void check_library(void) {
  static char version[MPI_MAX_LIBRARY_VERSION_STRING];
  const char *wanted = getenv("PEERBENCH_LIBRARY");
  if (!wanted) return;
  MPI_Get_library_version(version, &(int){0});
  if (strstr(version, wanted)) return;
  fprintf(stderr, "the library is not %s\n", wanted);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

/* The arguments are [-brief MS] ROW... */
static void time_rows(char **args, double (*time_row)(const char *)) {
  int rank;
  check_library();
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (args[0] && args[1] && !strcmp(args[0], "-brief")) brief = atof(args[1]) / 1000, args += 2;
  for (; *args; args++) {
    double t = time_row(*args);
    if (rank == 0) printf("%s\t%.4f\n", *args, t * 1e6), fflush(stdout);
  }
}
