#include <pthread.h>
#include <signal.h>
#include <unistd.h>

#include "check.h"

static char *program;

static void meet(MPI_Comm inter, int child, int expected) {
    MPI_Comm all;
    int sum;
    MPI_Intercomm_merge(inter, child, &all);
    MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, all);
    CHECK(child || sum == expected);
    MPI_Comm_free(&all);
    MPI_Comm_disconnect(&inter);
}

static int child(MPI_Comm parent, char **argv) {
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    CHECK(!sigismember(&blocked, SIGTERM) && !strcmp(argv[1], "two words") && getenv("SET_AFTER_INIT"));
    meet(parent, 1, 0);
    MPI_Comm_get_parent(&parent);
    CHECK(parent == MPI_COMM_NULL);
    return MPI_Finalize();
}

static void *spawn_on(void *comm) {
    MPI_Comm inter;
    int codes[2] = {-1, -1}, n;
    MPI_Comm_size(comm, &n);
    MPI_Comm_spawn(program, (char *[]){"two words", NULL}, 2, MPI_INFO_NULL, 0, comm, &inter, codes);
    CHECK(codes[1] == MPI_SUCCESS);
    meet(inter, 0, n + 2);
    return NULL;
}

static void ports_and_names(void) {
    char service[32], port[MPI_MAX_PORT_NAME];
    MPI_Comm inter;
    snprintf(service, sizeof service, "test %d", getpid());
    MPI_Bcast(service, sizeof service, MPI_CHAR, 0, WORLD);
    if (rank == 0) {
        MPI_Publish_name(service, MPI_INFO_NULL, "any:text");
        MPI_Lookup_name(service, MPI_INFO_NULL, port);
        CHECK(!strcmp(port, "any:text"));
        MPI_Unpublish_name(service, MPI_INFO_NULL, port);
        CHECK(MPI_Lookup_name(service, MPI_INFO_NULL, port) == MPI_ERR_NAME);
    }
    if (size == 1)
        return;
    if (rank == 0) {
        MPI_Open_port(MPI_INFO_NULL, port);
        MPI_Publish_name(service, MPI_INFO_NULL, port);
        MPI_Barrier(WORLD);
        CHECK(MPI_Comm_accept(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter) == MPI_SUCCESS);
        MPI_Close_port(port);
    } else {
        MPI_Barrier(WORLD);
        MPI_Lookup_name(service, MPI_INFO_NULL, port);
        CHECK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &inter) == MPI_SUCCESS);
    }
    meet(inter, rank, 2);
}

int main(int argc, char **argv) {
    MPI_Comm parent, inter;
    pthread_t other;
    begin();
    program = argv[0];
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        return child(parent, argv);
    setenv("SET_AFTER_INIT", "1", 1);
    spawn_on(WORLD);
    pthread_create(&other, NULL, spawn_on, MPI_COMM_SELF);
    spawn_on(MPI_COMM_SELF);
    pthread_join(other, NULL);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    CHECK(MPI_Comm_spawn("./absent", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, WORLD, &inter, MPI_ERRCODES_IGNORE) == MPI_ERR_SPAWN);
    CHECK(MPI_Comm_accept(NULL, MPI_INFO_NULL, 0, WORLD, &inter) != MPI_SUCCESS && inter == MPI_COMM_NULL);
    ports_and_names();
    return end();
}
