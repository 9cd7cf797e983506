/* A rank forks.   fork calls FILE | orphan HOW | abort */
#define _GNU_SOURCE
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "queries.h"

/* Returns the exit code of a child that runs f, and what it has printed. */
static int in_child(void (*f)(void), char *said) {
    int ends[2], status;
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0) {
        dup2(ends[1], STDERR_FILENO);
        f();
        exit(0);
    }
    close(ends[1]);
    CHECK(waitpid(child, &status, 0) == child && WIFEXITED(status));
    said[read(ends[0], said, 255)] = 0;
    close(ends[0]);
    return WEXITSTATUS(status);
}

static void refused(void (*f)(void), const char *function) {
    char said[256];
    CHECK(in_child(f, said) != 0 && strstr(said, function) && strstr(said, "fork"));
}

static void allowed(void (*f)(void)) {
    char said[256];
    CHECK(in_child(f, said) == 0 && !*said);
}

static void init(void) { MPI_Init(NULL, NULL); }
static void barrier(void) { MPI_Barrier(WORLD); }
static void finalize(void) { MPI_Finalize(); }
static void finalize_at_exit(void) { atexit(finalize); }
static void grandchild(void) { allowed(check_queries), refused(barrier, "MPI_Barrier"); }
static void abort_job(void) { MPI_Abort(WORLD, 42); }

static void sees_finalized(void) {
    int flag;
    MPI_Finalized(&flag);
    CHECK(flag);
}

static void exchange(void) {
    static int data[1 << 18];
    data[9999] = rank;
    MPI_Sendrecv_replace(data, 1 << 18, MPI_INT, 1 - rank, 0, 1 - rank, 0, WORLD, IGNORE);
    CHECK(data[9999] == 1 - rank);
}

static int own[2];
static void keeps_own_descriptors(void) { CHECK(write(own[1], "x", 1) == 1); }

/* A lock on a file lasts for as long as any process has it open. */
static struct stat shared;
static void has_no_shared_file(void) {
    struct stat s;
    for (int fd = 0; fd < 256; fd++)
        CHECK(fstat(fd, &s) != 0 || s.st_ino != shared.st_ino || s.st_dev != shared.st_dev);
}

static int calls(const char *path) {
    MPI_File file;
    allowed(check_library);
    refused(init, "MPI_Init");
    begin();
    prepare_queries();
    exchange();
    CHECK(pipe2(own, O_CLOEXEC) == 0);
    allowed(keeps_own_descriptors);
    CHECK(MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &file) == MPI_SUCCESS && stat(path, &shared) == 0);
    allowed(has_no_shared_file);
    MPI_File_close(&file);
    allowed(check_queries);
    allowed(grandchild);
    refused(barrier, "MPI_Barrier");
    refused(finalize_at_exit, "MPI_Finalize");
    exchange();
    end();
    fflush(stdout);
    allowed(sees_finalized);
    return 0;
}

/* Rank 1 dies, and leaves a child that lasts until rank 0 has gone. */
static int orphan(const char *how) {
    char port[MPI_MAX_PORT_NAME], name[32];
    int pid = getpid(), x;
    begin();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Bcast(&pid, 1, MPI_INT, 0, WORLD);
    snprintf(name, sizeof name, "orphan %d", pid);
    if (rank == 1)
        CHECK(MPI_Open_port(MPI_INFO_NULL, port) == MPI_SUCCESS && MPI_Publish_name(name, MPI_INFO_NULL, port) == MPI_SUCCESS);
    MPI_Bcast(port, sizeof port, MPI_CHAR, 1, WORLD);
    exchange();
    MPI_Barrier(WORLD);
    if (rank == 1) {
        MPI_Recv(&x, 1, MPI_INT, 0, 0, WORLD, IGNORE);
        char command[99];
        snprintf(command, sizeof command, "setsid -f sh -c 'while kill -0 %d; do sleep 0.1; done' >/dev/null 2>&1", pid);
        if (!strcmp(how, "system"))
            CHECK(system(command) == 0);
        else if (fork() == 0) {
            setsid(); /* or mpiexec would kill it */
            while (kill(pid, 0) == 0)
                poll(NULL, 0, 100);
        }
        _exit(3);
    }
    static int large[1 << 20];
    MPI_Comm joined;
    MPI_Send(&pid, 1, MPI_INT, 1, 0, WORLD);
    CHECK(MPI_Send(large, 1 << 20, MPI_INT, 1, 1, WORLD) == MPI_ERR_PROC_ABORTED);
    CHECK(MPI_Recv(&x, 1, MPI_INT, 1, 0, WORLD, IGNORE) == MPI_ERR_PROC_ABORTED);
    CHECK(MPI_Comm_connect(port, MPI_INFO_NULL, 0, MPI_COMM_SELF, &joined) == MPI_ERR_PORT);
    while (MPI_Lookup_name(name, MPI_INFO_NULL, port) != MPI_ERR_NAME) /* a death closes things in no order */
        poll(NULL, 0, 10);
    return end();
}

int main(int argc, char **argv) {
    if (!strcmp(argv[1], "calls"))
        return calls(argv[2]);
    if (!strcmp(argv[1], "orphan"))
        return orphan(argv[2]);
    begin();
    if (rank == 1) {
        char said[256];
        in_child(abort_job, said);
        puts("survived");
    }
    for (;;)
        pause();
}
