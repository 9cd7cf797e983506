/* Prints without ever flushing, and ends as argv[1] says. argv[2] says through what. */
#include <csignal>
#include <cstdio>
#include <iostream>
#include <string>

#include <mpi.h>
#include <unistd.h>

static std::string through;

static void print(const std::string &text) {
    if (through == "stdio")
        std::fputs(text.c_str(), stdout);
    else
        std::cout << text;
}

int main(int argc, char **argv) {
    std::string how = argv[1];
    through = argv[2];
    if (through == "unsynced")
        std::ios::sync_with_stdio(false);
    if (how == "early") {
        print("early\n");
        std::raise(SIGKILL);
    }

    int rank;
    MPI_Comm parent, children = MPI_COMM_NULL;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_get_parent(&parent);
    if (how == "prompt" || how == "bytes") {
        int answer = 0;
        if (rank == 0 && how == "prompt") {
            print("how many? ");
            if (std::scanf("%d", &answer) == 1)
                print(std::to_string(answer) + " it is\n");
        }
        for (int i = 0; rank == 0 && how == "bytes" && i < 3 << 20; i++)
            std::putchar(i % 251);
        MPI_Finalize();
        return 0;
    }
    if (argc > 3 && parent == MPI_COMM_NULL)
        MPI_Comm_spawn(argv[0], argv + 1, 1, MPI_INFO_NULL, 0, MPI_COMM_WORLD, &children, MPI_ERRCODES_IGNORE);

    print("whole\nunfinished");
    MPI_Barrier(parent != MPI_COMM_NULL ? parent : children != MPI_COMM_NULL ? children : MPI_COMM_WORLD);
    if (rank == 0 && parent == MPI_COMM_NULL) {
        if (how == "fault")
            *static_cast<volatile int *>(nullptr) = 1;
        if (how == "assert")
            std::abort();
        if (how == "abort")
            MPI_Abort(MPI_COMM_WORLD, 7);
        if (how == "interrupt")
            kill(getppid(), SIGTERM);
    }
    for (;;)
        pause();
}
