#include "check.h"

static int sum_over(MPI_Comm c) {
    int sum;
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, c);
    return sum;
}

static void groups(void) {
    MPI_Group all, odd, even, both;
    MPI_Comm c;
    int result, ranks[3];
    MPI_Comm_group(WORLD, &all);
    MPI_Group_range_incl(all, 1, (int[][3]){{3, 0, -2}}, &odd);
    MPI_Group_difference(all, odd, &even);
    MPI_Group_union(odd, even, &both);
    MPI_Group_compare(all, both, &result);
    MPI_Group_translate_ranks(all, 3, (int[]){1, 2, MPI_PROC_NULL}, odd, ranks);
    CHECK(result == MPI_SIMILAR && ranks[0] == 1 && ranks[1] == MPI_UNDEFINED && ranks[2] == MPI_PROC_NULL);
    MPI_Comm_create(WORLD, rank % 2 ? odd : even, &c);
    CHECK(sum_over(c) == (rank % 2 ? 4 : 2));
    MPI_Comm_create_group(WORLD, odd, 0, &c);
    CHECK(rank % 2 ? sum_over(c) == 4 : c == MPI_COMM_NULL);
}

static void intercommunicators(void) {
    MPI_Comm half, inter, merged;
    int value = rank, result, place;
    MPI_Comm_split(WORLD, rank / 2, rank, &half);
    MPI_Intercomm_create(half, 0, WORLD, rank < 2 ? 2 : 0, 9, &inter);
    CHECK(sum_over(inter) == (rank < 2 ? 5 : 1));
    MPI_Bcast(&value, 1, MPI_INT, rank == 1 ? MPI_ROOT : rank == 0 ? MPI_PROC_NULL : 1, inter);
    MPI_Intercomm_merge(inter, rank < 2, &merged);
    MPI_Comm_rank(merged, &place);
    MPI_Comm_compare(merged, WORLD, &result);
    CHECK(value == (rank > 0) && place == (rank + 2) % 4 && result == MPI_SIMILAR);
}

/* Rank 0 cannot have waited in MPI_Comm_idup, since the others start only after its message. */
static void nonblocking_duplicate(void) {
    MPI_Comm c;
    MPI_Request r;
    int result;
    if (rank > 0)
        MPI_Recv(NULL, 0, MPI_INT, rank - 1, 0, WORLD, IGNORE);
    MPI_Comm_idup(WORLD, &c, &r);
    if (rank < 3)
        MPI_Send(NULL, 0, MPI_INT, rank + 1, 0, WORLD);
    MPI_Wait(&r, IGNORE);
    MPI_Comm_compare(c, WORLD, &result);
    CHECK(result == MPI_CONGRUENT && sum_over(c) == 6);
    MPI_Comm_free(&c);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &c);
    CHECK(sum_over(c) == 6);
}

int main(void) {
    int *value, flag;
    begin();
    groups();
    intercommunicators();
    nonblocking_duplicate();
    MPI_Comm_get_attr(WORLD, MPI_APPNUM, &value, &flag);
    CHECK(flag && *value == 0);
    MPI_Comm_get_attr(WORLD, MPI_UNIVERSE_SIZE, &value, &flag);
    CHECK(flag && *value >= 4);
    return end();
}
