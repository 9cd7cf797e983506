/* Times the cases that cabi/gen -calls has written, as peerbench.c times its rows.
 *
 *   mpiexec -n 2 calls [-brief MS] NAME...
 *
 * A name's case does not matter. The time of a function that the library lacks is inf.
 */
#include <math.h>
#include <strings.h>

#include "calls_gen.h"
#include "timing.h"

static double time_call(const char *name) {
  const struct call *call = calls;
  while (call->name && strcasecmp(call->name, name)) call++;
  if (!call->name) return fprintf(stderr, "calls: no case named %s\n", name), MPI_Abort(MPI_COMM_WORLD, 2);
  if (!is_available(call)) return INFINITY;
  call->before();
  double t = measure(call->repeat, 0.005);
  call->after();
  return t;
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  open_fixture();
  time_rows(argv + 1, time_call);
  close_fixture();
  return MPI_Finalize();
}
