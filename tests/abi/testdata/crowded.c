/* Rank 1 is stopped, with its queue of callers full, for longer than a silent host may be.
 * Rank 0 first calls it once the file that the argument names exists. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "check.h"

static struct sockaddr_un address;
static socklen_t length;

static void find_own_listener(void) {
    for (int fd = 0;; fd++) {
        CHECK(fd < 100);
        length = sizeof address;
        memset(&address, 0, length);
        if (getsockname(fd, (struct sockaddr *)&address, &length) == 0 && strncmp(address.sun_path + 1, "methane/", 8) == 0)
            return;
    }
}

/* A call stays in the queue after its caller has hung up. */
static void fill_queue(void) {
    for (int error = 0; error != EAGAIN;) {
        int caller = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0);
        error = connect(caller, (struct sockaddr *)&address, length) == 0 ? 0 : errno;
        close(caller);
    }
}

int main(int argc, char **argv) {
    int value = 0;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 0) {
        while (access(argv[1], F_OK) != 0)
            usleep(10000);
        MPI_Recv(&value, 1, MPI_INT, 1, 0, MPI_COMM_WORLD, IGNORE);
        CHECK(value == 7);
        puts("ok");
    } else {
        pid_t self = getpid();
        find_own_listener();
        if (fork() == 0) {
            kill(self, SIGSTOP);
            usleep(200000);
            fill_queue();
            close(creat(argv[1], 0600));
            sleep(22);
            kill(self, SIGCONT);
            _exit(0);
        }
        while (access(argv[1], F_OK) != 0)
            usleep(10000);
        value = 7;
        MPI_Send(&value, 1, MPI_INT, 0, 0, MPI_COMM_WORLD);
    }
    MPI_Finalize();
}
