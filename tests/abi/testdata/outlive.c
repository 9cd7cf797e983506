/* Main ends with pthread_exit, and leaves the work to a thread, which leaves the rest to another. */
#include <pthread.h>
#include <unistd.h>

#include "check.h"

static pthread_t main_thread;
static MPI_Session session;
static MPI_Comm comm;
static int finished, destroyed;

static void destroy(void *unused) { destroyed = 1; }

static void report(void) {
    CHECK(finished);
    if (rank == 0)
        puts("ok");
}

static void *last(void *unused) {
    usleep(100000);
    finished = 1;
    return NULL;
}

static void exchange(void) {
    static int data[1 << 20];
    data[999999] = rank;
    MPI_Sendrecv_replace(data, 1 << 20, MPI_INT, 1 - rank, 0, 1 - rank, 0, comm, IGNORE);
    CHECK(data[999999] == 1 - rank);
}

static void *work(void *unused) {
    pthread_t next;
    void *result;
    pthread_join(main_thread, &result);
    CHECK(result == &comm && destroyed);
    usleep(20000); /* for the other rank's main thread to end too */
    exchange();
    MPI_Comm_free(&comm);
    MPI_Session_finalize(&session);
    pthread_create(&next, NULL, last, NULL);
    return NULL;
}

/* With sessions alone, the netmod and its threads last until exit. */
int main(void) {
    pthread_t worker;
    pthread_key_t key;
    MPI_Group group;
    MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &session);
    MPI_Group_from_session_pset(session, "mpi://WORLD", &group);
    MPI_Comm_create_from_group(group, "outlive", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    MPI_Comm_rank(comm, &rank);
    exchange();
    atexit(report);
    pthread_key_create(&key, destroy);
    pthread_setspecific(key, &key);
    main_thread = pthread_self();
    pthread_create(&worker, NULL, work, NULL);
    pthread_exit(&comm);
}
