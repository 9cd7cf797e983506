/* Calls every function with one bad argument at a time. misuse_test.go writes functions.h. */
#include <limits.h>
#include <regex.h>
#include <stdint.h>
#include <unistd.h>

#include "check.h"

/* Each parameter takes one register or stack slot, so every function can be called as this. */
typedef intptr_t word;
typedef int (*function)(word, word, word, word, word, word, word, word, word, word, word, word, word);
enum { MOST = 13 };

enum role {
    END, COMM, TYPE, GROUP, INFO, OP, WIN, OPEN_FILE, SESSION, HANDLER, REQUEST,
    PEER, RANK, ROOT, TAG, COUNT, ZERO, ROOM, LOCK, NUMBER,
    TEXT, OPTIONAL, BUFFER, POINTER, COUNTS, LARGE_COUNTS, REQUESTS, TYPES, MESSAGE, STATUS, ROLES
};

static const struct entry {
    const char *name;
    function call;
    struct { enum role role; const char *declaration; } params[MOST + 1];
} entries[] = {
#include "functions.h"
};

/* The class that a bad value must get. Where it is 0, the call only has to return. */
enum { SOME_ERROR = -1 };
static const int classes[ROLES] = {
    [COMM] = MPI_ERR_COMM, [TYPE] = MPI_ERR_TYPE, [GROUP] = MPI_ERR_GROUP, [INFO] = MPI_ERR_INFO, [OP] = MPI_ERR_OP,
    [WIN] = MPI_ERR_WIN, [OPEN_FILE] = MPI_ERR_FILE, [SESSION] = MPI_ERR_SESSION, [HANDLER] = MPI_ERR_ERRHANDLER,
    [REQUEST] = MPI_ERR_REQUEST, [PEER] = MPI_ERR_RANK, [RANK] = MPI_ERR_RANK, [ROOT] = MPI_ERR_ROOT, [TAG] = MPI_ERR_TAG,
    [COUNT] = MPI_ERR_COUNT, [BUFFER] = MPI_ERR_BUFFER,
    [POINTER] = SOME_ERROR, [TEXT] = SOME_ERROR, [REQUESTS] = SOME_ERROR, [TYPES] = SOME_ERROR,
    [COUNTS] = SOME_ERROR, [LARGE_COUNTS] = SOME_ERROR, [MESSAGE] = SOME_ERROR,
};

/* Cases that only have to return, as "function: parameter". */
static const char unjudged[] =
    "^MPI_T_"                                       /* has its own codes, and no error handlers */
    "|Abi_set_"                                     /* is not supported */
    "|Status_set_(source|tag)|Free_mem|Win_detach"  /* accept any value, or null */
    "|_end: .*buf|Graph_map: const|[Ee]xscan.*recvbuf|some: int indices|get_string: char. value" /* do not use it here */
    "|Dist_graph_neighbors: .*weights"              /* need not be asked for */
    "|darray.*rank";                                /* is no rank of a communicator */

static word good[ROLES];
static int raised, failures;

static void on_comm(MPI_Comm *object, int *code, ...) { raised = *code; }
static void on_win(MPI_Win *object, int *code, ...) { raised = *code; }
static void on_file(MPI_File *object, int *code, ...) { raised = *code; }
static void on_session(MPI_Session *object, int *code, ...) { raised = *code; }

static void make_objects(void) {
    static long memory[64];
    MPI_Errhandler for_comm, for_win, for_file, for_session;
    MPI_Comm_create_errhandler(on_comm, &for_comm);
    MPI_Win_create_errhandler(on_win, &for_win);
    MPI_File_create_errhandler(on_file, &for_file);
    MPI_Session_create_errhandler(on_session, &for_session);
    MPI_Comm_group(WORLD, (MPI_Group *)&good[GROUP]);
    MPI_Info_create((MPI_Info *)&good[INFO]);
    MPI_Win_create(memory, sizeof memory, 1, MPI_INFO_NULL, WORLD, (MPI_Win *)&good[WIN]);
    MPI_Session_init(MPI_INFO_NULL, for_session, (MPI_Session *)&good[SESSION]);
    MPI_Precv_init(memory, 1, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, MPI_INFO_NULL, (MPI_Request *)&good[REQUEST]);
    MPI_File_set_errhandler(MPI_FILE_NULL, for_file);
    CHECK(!MPI_File_open(WORLD, "file", MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, (MPI_File *)&good[OPEN_FILE]));
    MPI_Win_lock_all(0, (MPI_Win)good[WIN]);
    MPI_Win_set_errhandler((MPI_Win)good[WIN], for_win);
    MPI_Comm_set_errhandler(WORLD, for_comm);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, for_comm);
    good[TYPE] = (word)MPI_INT, good[OP] = (word)MPI_SUM, good[HANDLER] = (word)for_comm;
    good[PEER] = MPI_PROC_NULL, good[COUNT] = good[NUMBER] = 1, good[TEXT] = (word)"external32";
    good[ROOM] = 64, good[LOCK] = MPI_LOCK_SHARED, good[COUNTS] = 1L << 32 | 1, good[LARGE_COUNTS] = 1;
    good[REQUESTS] = (word)MPI_REQUEST_NULL, good[TYPES] = (word)MPI_INT, good[MESSAGE] = (word)MPI_MESSAGE_NO_PROC;
}

/* A communicator of this rank, with the topology that the function needs. */
static MPI_Comm comm_for(const char *name) {
    MPI_Comm c;
    int zero = 0, one = 1;
    if (strstr(name, "Dist_graph"))
        MPI_Dist_graph_create_adjacent(WORLD, 1, &zero, &one, 1, &zero, &one, MPI_INFO_NULL, 0, &c);
    else if (strstr(name, "Graph"))
        MPI_Graph_create(WORLD, 1, &one, &zero, 0, &c);
    else
        MPI_Cart_create(WORLD, 1, &one, &one, 0, &c);
    return c;
}

static int judged(const char *label) {
    regex_t pattern;
    CHECK(!regcomp(&pattern, unjudged, REG_EXTENDED | REG_NOSUB));
    int result = regexec(&pattern, label, 0, NULL, 0);
    regfree(&pattern);
    return result == REG_NOMATCH;
}

static void try(const struct entry *e, int which, word bad) {
    static word memory[MOST][1200];
    word a[MOST] = {0};
    MPI_Comm comm = comm_for(e->name);
    good[COMM] = (word)comm;
    for (int i = 0; e->params[i].role; i++) {
        enum role role = e->params[i].role;
        memset(memory[i], 0, sizeof memory[i]);
        memory[i][0] = memory[i][1] = good[role]; /* what a pointer points to */
        a[i] = i == which ? bad : role >= BUFFER ? (word)memory[i] : good[role];
    }
    char label[200];
    snprintf(label, sizeof label, "%s: %s", e->name, e->params[which].declaration);
    raised = 0;
    int got = e->call(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7], a[8], a[9], a[10], a[11], a[12]);
    int want = classes[e->params[which].role];
    if (want && (raised != got || (want == SOME_ERROR ? !got : got != want)) && judged(label)) {
        fprintf(stderr, "%s = %ld gave %d and raised %d, want %d\n", label, (long)bad, got, raised, want);
        failures++;
    }
    if (!got && strstr(e->name, "_begin"))
        MPI_File_read_all_end((MPI_File)good[OPEN_FILE], memory, IGNORE);
    MPI_Comm_free(&comm);
}

int main(int argc, char **argv) {
    CHECK(argc == 2 && !chdir(argv[1]));
    begin();
    make_objects();
    for (const struct entry *e = entries; e < entries + sizeof entries / sizeof *entries; e++)
        for (int i = 0; e->params[i].role; i++) {
            enum role role = e->params[i].role;
            if (role <= REQUEST) {
                try(e, i, 0);
                try(e, i, (word)&raised);
                try(e, i, role == OP ? (word)MPI_INT : (word)MPI_SUM);
            } else if (role <= NUMBER) {
                try(e, i, -77);
                try(e, i, INT_MIN);
                if (role <= ROOT)
                    try(e, i, 1), try(e, i, INT_MAX);
            } else {
                try(e, i, 0);
            }
        }
    CHECK(!failures);
    return end();
}
