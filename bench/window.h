/* The rows VERB-SYNC-MEMORY of peerbench.c: every rank makes one access to the next, and completes it. */

static enum { PUT, GET, ACC, GETACC, FETCH /* of the last element, whatever BYTES is */ } verb;
static MPI_Win window;
static int fenced;
static double accumulated;

static void one_sided(long n) {
  int count = doubles(), next = NEXT;
  fenced ? MPI_Win_fence(0, window) : MPI_Win_lock_all(0, window);
  for (long i = 0; i < n; i++) {
    switch (verb) {
    case PUT: MPI_Put(out, count, MPI_DOUBLE, next, 0, count, MPI_DOUBLE, window); break;
    case GET: MPI_Get(in, count, MPI_DOUBLE, next, 0, count, MPI_DOUBLE, window); break;
    case ACC: MPI_Accumulate(out, count, MPI_DOUBLE, next, 0, count, MPI_DOUBLE, MPI_SUM, window); break;
    case GETACC: MPI_Get_accumulate(out, count, MPI_DOUBLE, in, count, MPI_DOUBLE, next, 0, count, MPI_DOUBLE, MPI_SUM, window); break;
    case FETCH: MPI_Fetch_and_op(out, in, MPI_DOUBLE, next, LAST, MPI_SUM, window); break;
    }
    fenced ? MPI_Win_fence(0, window) : MPI_Win_flush(next, window);
  }
  MPI_Get(in, 1, MPI_DOUBLE, next, LAST, 1, MPI_DOUBLE, window);
  fenced ? MPI_Win_fence(0, window) : MPI_Win_unlock_all(window);
  accumulated += (double)n * (rank + 1);
  expect(in[0] == (verb == PUT ? rank + 1 : verb == GET ? -1 : accumulated - 1), "a one-sided row");
}

static void open_window(const char *name) {
  static const char *const verbs[] = {"put-", "get-", "acc-", "getacc-", "fetch-"};
  double *part = out + doubles();
  for (verb = PUT; strstr(name, verbs[verb]) != name; verb++) continue;
  fenced = strstr(name, "fence") != NULL, accumulated = 0;
  if (strstr(name, "user")) MPI_Win_create(part, 8 * (MPI_Aint)doubles(), 8, MPI_INFO_NULL, WORLD, &window);
  else MPI_Win_allocate(8 * (MPI_Aint)doubles(), 8, MPI_INFO_NULL, WORLD, &part, &window);
  for (int j = 0; j < doubles(); j++) part[j] = -1;
}
