/* The wide rows of peerbench.c that are one kind of point-to-point call. */

/* A stream that is short enough for the longest messages. */
static void burst(long n) { send_several(n, BURST); }

/* A ping-pong of synchronous sends. */
static void ssend(long n) {
  if (rank > 1) return;
  for (long i = 0; i < n; i++) {
    if (i % 2 == rank) in[LAST] = (double)i, MPI_Ssend(in, doubles(), MPI_DOUBLE, peer, 0, WORLD);
    else MPI_Recv(in, doubles(), MPI_DOUBLE, peer, 0, WORLD, MPI_STATUS_IGNORE);
    expect(in[LAST] == i, "ssend");
  }
}

/* In the rest, one operation is a message from every rank to the next. */
static void exchange(long n) {
  for (long i = 0; i < n; i++) {
    out[LAST] = (double)i;
    MPI_Sendrecv(out, doubles(), MPI_DOUBLE, NEXT, 0, in, doubles(), MPI_DOUBLE, PREVIOUS, 0, WORLD, MPI_STATUS_IGNORE);
    expect(in[LAST] == i, "exchange");
  }
}

static void iexchange(long n) {
  MPI_Request r[2];
  for (long i = 0; i < n; i++) {
    out[LAST] = (double)i;
    MPI_Irecv(in, doubles(), MPI_DOUBLE, PREVIOUS, 0, WORLD, r);
    MPI_Isend(out, doubles(), MPI_DOUBLE, NEXT, 0, WORLD, r + 1);
    MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
    expect(in[LAST] == i, "iexchange");
  }
}

static void persistent(long n) {
  MPI_Request r[2];
  MPI_Recv_init(in, doubles(), MPI_DOUBLE, PREVIOUS, 0, WORLD, r);
  MPI_Send_init(out, doubles(), MPI_DOUBLE, NEXT, 0, WORLD, r + 1);
  for (long i = 0; i < n; i++) {
    out[LAST] = (double)i;
    MPI_Startall(2, r);
    MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
    expect(in[LAST] == i, "persistent");
  }
  MPI_Request_free(r), MPI_Request_free(r + 1);
}
