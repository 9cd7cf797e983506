#include <pthread.h>

#include "check.h"

enum { THREADS = 6, ROUNDS = 200 };

static MPI_Comm own[THREADS];
static MPI_Request waiting;

static void *work(void *argument) {
    int tag = (int)(long)argument, got, sum, is_main;
    MPI_Is_thread_main(&is_main);
    CHECK(!is_main);
    for (int i = 0; i < ROUNDS; i++) {
        MPI_Request r[2];
        MPI_Irecv(&got, 1, MPI_INT, 1 - rank, tag, WORLD, &r[0]);
        MPI_Isend(&i, 1, MPI_INT, 1 - rank, tag, WORLD, &r[1]);
        MPI_Waitall(2, r, MPI_STATUSES_IGNORE);
        MPI_Allreduce(&tag, &sum, 1, MPI_INT, MPI_SUM, own[tag]);
        CHECK(got == i && sum == 2 * tag);
    }
    return NULL;
}

static void *wait_until_cancelled(void *unused) {
    MPI_Request copy = waiting;
    MPI_Status s;
    int cancelled;
    MPI_Wait(&copy, &s);
    MPI_Test_cancelled(&s, &cancelled);
    CHECK(cancelled);
    return NULL;
}

int main(void) {
    pthread_t threads[THREADS], waiter;
    begin();
    MPI_Irecv(NULL, 0, MPI_INT, MPI_ANY_SOURCE, THREADS, WORLD, &waiting);
    pthread_create(&waiter, NULL, wait_until_cancelled, NULL);
    for (long i = 0; i < THREADS; i++) {
        MPI_Comm_dup(WORLD, &own[i]);
        pthread_create(&threads[i], NULL, work, (void *)i);
    }
    for (int i = 0; i < THREADS; i++)
        pthread_join(threads[i], NULL);
    MPI_Cancel(&waiting);
    pthread_join(waiter, NULL);
    return end();
}
