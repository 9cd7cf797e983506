/* A tree of spawned jobs, in which one rank fails.
 *
 *   family FOLDER WHO HOW PARTING [HINT VALUE]
 *
 * The first job is "p". It spawns "a" together, and its rank 0 alone spawns "b"; "a" spawns "g".
 * WHO is a job and a rank, such as a1. PARTING says what "p" and "a" do with their communicators
 * before it fails. Those that it spares find out when the test makes the file FOLDER/go. */
#include <signal.h>
#include <unistd.h>

#include "check.h"

static char **args;
static const char *job = "p";

static MPI_Comm spawn(const char *name, int n, MPI_Comm over) {
    char setting[16];
    MPI_Comm children;
    MPI_Info hints;
    snprintf(setting, sizeof setting, "JOB=%s", name);
    MPI_Info_create(&hints);
    MPI_Info_set(hints, "env", setting);
    if (args[5])
        MPI_Info_set(hints, args[5], args[6]);
    MPI_Comm_spawn(args[0], args + 1, n, hints, 0, over, &children, MPI_ERRCODES_IGNORE);
    MPI_Info_free(&hints);
    return children;
}

static int is(const char *a, const char *b) { return strcmp(a, b) == 0; }

static void await_file(const char *name) {
    char path[4096];
    snprintf(path, sizeof path, "%s/%s", args[1], name);
    while (access(path, F_OK) != 0)
        usleep(5000);
}

static void part(MPI_Comm *inter, const char *how) {
    MPI_Comm merged;
    MPI_Intercomm_merge(*inter, is(job, "a"), &merged);
    if (is(how, "free"))
        MPI_Comm_free(inter);
    if (is(how, "half") || is(how, "disconnect-first"))
        MPI_Comm_disconnect(inter);
    if (!is(how, "half"))
        MPI_Comm_free(&merged);
    if (is(how, "disconnect"))
        MPI_Comm_disconnect(inter);
}

int main(int argc, char **argv) {
    MPI_Comm parent, a = MPI_COMM_NULL;
    char self[16];
    args = argv;
    const char *how = argv[3];
    begin();
    MPI_Comm_get_parent(&parent);
    if (parent != MPI_COMM_NULL)
        job = getenv("JOB");
    snprintf(self, sizeof self, "%s%d", job, rank);

    if (is(job, "p")) {
        if (rank == 0)
            spawn("b", 1, MPI_COMM_SELF);
        a = spawn("a", 2, WORLD);
    } else if (is(job, "a")) {
        spawn("g", 1, WORLD);
        a = parent;
    }
    if (a != MPI_COMM_NULL)
        part(&a, argv[4]);
    printf("%s %d\n", self, (int)getpid());

    if (is(job, "p") && is(how, "orphaned-abort"))
        return MPI_Finalize();
    if (is(self, argv[2])) {
        await_file("fail");
        if (strstr(how, "abort"))
            MPI_Abort(WORLD, 7);
        if (is(how, "fatal"))
            MPI_Send(NULL, 0, MPI_INT, 99, 0, WORLD);
        if (is(how, "exit"))
            exit(3);
        raise(is(how, "kill") ? SIGKILL : SIGTERM);
    }
    if (is(self, "a0") && is(argv[2], "a1")) /* its error is fatal, but only an echo */
        MPI_Recv(NULL, 0, MPI_INT, 1, 0, WORLD, IGNORE);
    if (is(self, "p0") && a != MPI_COMM_NULL && argv[2][0] == 'a' && !is(how, "kill")) { /* which it could see first */
        MPI_Comm_set_errhandler(a, MPI_ERRORS_RETURN);
        CHECK(MPI_Recv(NULL, 0, MPI_INT, 1, 0, a, IGNORE) == MPI_ERR_PROC_ABORTED);
        puts("p0 got an error");
    }
    await_file("go");
    printf("%s survived\n", self);
    MPI_Finalize();
    return 0;
}
