/* Every constructor, on four ranks. mixed_constructors/main.go makes the same calls in Go. */
#include "check.h"

static const MPI_Info no_info = MPI_INFO_NULL;
static int *volatile unweighted = MPI_UNWEIGHTED; /* or the compiler sees an array of no elements */

/* Checks this rank's place in c, and that the ranks at the other end add up to sum in the world. */
static void use(MPI_Comm c, int place, int sum) {
    int mine, got = -1, from = -1, peers, inter;
    MPI_Comm_rank(c, &mine);
    MPI_Allreduce(&rank, &got, 1, MPI_INT, MPI_SUM, c);
    CHECK(mine == place && got == sum);
    MPI_Comm_test_inter(c, &inter);
    MPI_Comm_size(c, &peers);
    if (!inter) {
        MPI_Sendrecv(&mine, 1, MPI_INT, (mine + 1) % peers, 0, &from, 1, MPI_INT, (mine + peers - 1) % peers, 0, c, IGNORE);
        CHECK(from == (mine + peers - 1) % peers);
    }
}

static void use_neighbors(MPI_Comm c, int n, const int *sources) {
    int got[4];
    use(c, rank, 6);
    MPI_Neighbor_allgather(&rank, 1, MPI_INT, got, 1, MPI_INT, c);
    CHECK(memcmp(got, sources, n * sizeof *got) == 0);
}

static void intracommunicators(void) {
    MPI_Comm c;
    MPI_Request r;
    MPI_Session s;
    MPI_Group all, three;
    MPI_Comm_dup(WORLD, &c);
    use(c, rank, 6);
    MPI_Comm_idup(WORLD, &c, &r);
    MPI_Wait(&r, IGNORE);
    use(c, rank, 6);
    MPI_Comm_split(WORLD, rank / 2, -rank, &c);
    use(c, 1 - rank % 2, rank < 2 ? 1 : 5);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, no_info, &c);
    use(c, rank, 6);
    MPI_Comm_group(WORLD, &all);
    MPI_Group_incl(all, 3, (int[]){3, 2, 1}, &three);
    MPI_Comm_create(WORLD, three, &c);
    CHECK((c == MPI_COMM_NULL) == (rank == 0));
    if (rank > 0) {
        use(c, 3 - rank, 6);
        MPI_Comm_create_group(WORLD, three, 5, &c);
        use(c, 3 - rank, 6);
    }
    MPI_Session_init(no_info, MPI_ERRORS_ARE_FATAL, &s);
    MPI_Group_from_session_pset(s, "mpi://WORLD", &all);
    MPI_Comm_create_from_group(all, "library", no_info, MPI_ERRORS_ARE_FATAL, &c);
    use(c, rank, 6);
    MPI_Comm_free(&c);
    MPI_Session_finalize(&s);
}

static void topologies(void) {
    MPI_Comm grid, c;
    int before = (rank + 3) % 4, after = (rank + 1) % 4, far = (rank + 2) % 4, weight = 10 + before, in, in_weight, out, out_weight;
    MPI_Cart_create(WORLD, 2, (int[]){2, 2}, (int[]){1, 7}, 1, &grid);
    use_neighbors(grid, 4, (int[]){rank ^ 2, rank ^ 2, rank ^ 1, rank ^ 1});
    MPI_Cart_sub(grid, (int[]){0, 1}, &c);
    use(c, rank % 2, rank < 2 ? 1 : 5);
    MPI_Comm_dup(grid, &c);
    use_neighbors(c, 4, (int[]){rank ^ 2, rank ^ 2, rank ^ 1, rank ^ 1});
    MPI_Cart_create(WORLD, 1, (int[]){3}, (int[]){0}, 0, &c);
    CHECK((c == MPI_COMM_NULL) == (rank == 3));
    if (rank < 3)
        use(c, rank, 3);
    MPI_Graph_create(WORLD, 4, (int[]){2, 4, 6, 8}, (int[]){3, 1, 0, 2, 1, 3, 2, 0}, 0, &c);
    use_neighbors(c, 2, (int[]){before, after});
    MPI_Dist_graph_create_adjacent(WORLD, 1, &before, unweighted, 1, &after, unweighted, no_info, 0, &c);
    use_neighbors(c, 1, &before);
    MPI_Dist_graph_create(WORLD, 1, &far, (int[]){1}, &before, &weight, no_info, 0, &c);
    use_neighbors(c, 1, &before);
    MPI_Dist_graph_neighbors(c, 1, &in, &in_weight, 1, &out, &out_weight);
    CHECK(out == after && in_weight == 10 + rank && out_weight == 10 + after);

    /* Ranks that disagree all learn so, and the communicator stays usable. */
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    CHECK(MPI_Cart_create(WORLD, 1, &size, (int[]){rank == 1}, 0, &c) == MPI_ERR_NOT_SAME);
    CHECK(MPI_Dist_graph_create_adjacent(WORLD, 0, NULL, unweighted, 1, &after, unweighted, no_info, 0, &c) == MPI_ERR_NOT_SAME);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL);
}

static void intercommunicators(void) {
    MPI_Comm half, inter, c;
    MPI_Group mine, second;
    char port[MPI_MAX_PORT_NAME] = "";
    int low = rank < 2, others = low ? 5 : 1;
    MPI_Comm_split(WORLD, low, 0, &half);
    MPI_Intercomm_create(half, !low, WORLD, low ? 3 : 0, 9, &inter);
    use(inter, rank % 2, others);
    MPI_Comm_dup(inter, &c);
    use(c, rank % 2, others);
    MPI_Comm_split(inter, rank % 2, 0, &c);
    use(c, 0, rank ^ 2);
    MPI_Comm_group(inter, &mine);
    MPI_Group_incl(mine, 1, (int[]){1}, &second);
    MPI_Comm_create(inter, second, &c);
    if (rank % 2)
        use(c, 0, rank ^ 2);
    MPI_Intercomm_merge(inter, low, &c);
    use(c, rank ^ 2, 6);

    if (rank == 0)
        MPI_Open_port(no_info, port);
    if (low)
        MPI_Bcast(port, MPI_MAX_PORT_NAME, MPI_CHAR, 0, half);
    MPI_Bcast(port, MPI_MAX_PORT_NAME, MPI_CHAR, 1, WORLD);
    if (low)
        MPI_Comm_accept(port, no_info, 0, half, &c);
    else
        MPI_Comm_connect(port, no_info, 1, half, &c);
    use(c, rank % 2, others);
    MPI_Comm_disconnect(&c);
}

/* The children are one of each language, which the first two ranks run. */
static void spawn(const char *program) {
    MPI_Comm inter, c;
    char own[4096] = "", programs[4][4096];
    strncpy(own, program, sizeof own - 1);
    MPI_Allgather(own, sizeof own, MPI_CHAR, programs, sizeof own, MPI_CHAR, WORLD);
    MPI_Comm_spawn_multiple(2, (char *[]){programs[0], programs[1]}, MPI_ARGVS_NULL, (int[]){1, 1}, (MPI_Info[]){no_info, no_info}, 0, WORLD,
                            &inter, MPI_ERRCODES_IGNORE);
    use(inter, rank, 1);
    MPI_Intercomm_merge(inter, 0, &c);
    use(c, rank, 7);
    MPI_Comm_free(&c);
    MPI_Comm_disconnect(&inter);
}

int main(int argc, char **argv) {
    MPI_Comm parent, c;
    begin();
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL) {
        use(WORLD, rank, 1);
        use(parent, rank, 6);
        MPI_Intercomm_merge(parent, 1, &c);
        use(c, 4 + rank, 7);
        MPI_Comm_free(&c);
        MPI_Comm_disconnect(&parent);
        return MPI_Finalize();
    }
    intracommunicators();
    topologies();
    intercommunicators();
    spawn(argv[0]);
    return end();
}
