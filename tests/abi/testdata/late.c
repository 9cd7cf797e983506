/* Main ends with pthread_exit before MPI_Init. On rank 0 it stays, and the two must still meet. */
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "check.h"

static pthread_t main_thread;

static void *work(void *follows_main) {
    static int data[1 << 20];
    int level;
    if (follows_main) {
        pthread_join(main_thread, NULL);
        usleep(20000); /* the join returns before the kernel has finished with the thread */
    }
    MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    data[999999] = rank;
    MPI_Sendrecv_replace(data, 1 << 20, MPI_INT, 1 - rank, 0, 1 - rank, 0, MPI_COMM_WORLD, IGNORE);
    CHECK(data[999999] == 1 - rank);
    MPI_Finalize();
    if (rank == 0)
        puts("ok");
    return NULL;
}

int main(void) {
    pthread_t worker;
    if (atoi(getenv("PMI_RANK")) == 0) {
        work(NULL);
        return 0;
    }
    main_thread = pthread_self();
    pthread_create(&worker, NULL, work, &main_thread);
    pthread_exit(NULL);
}
