package pmi

import "context"

// Placement asks the launcher which of the job's programs this rank runs (MPI_APPNUM),
// and how many ranks its hosts have room for (MPI_UNIVERSE_SIZE). Either is negative if
// the launcher does not say.
func Placement(ctx context.Context, job Job) (program, slots int) {
	c := clientOf(job)
	if c == nil {
		return -1, -1
	}
	ask := func(command, reply, key string) int {
		answer, err := c.conn.call(ctx, "cmd="+command, reply)
		if err != nil || answer[key] == "" {
			return -1
		}
		return answer.number(key)
	}
	return ask("get_appnum", "appnum", "appnum"), ask("get_universe_size", "universe_size", "size")
}
