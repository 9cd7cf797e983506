#include "check.h"

static char deleted[8];
static int intercepted;

/* A profiling layer. */
int MPI_Barrier(MPI_Comm c) { return intercepted++, PMPI_Barrier(c); }

static int next_letter(MPI_Comm c, int key, void *state, void *value, void *copy, int *flag) {
    *(char **)copy = (char *)value + 1;
    return *flag = 1, MPI_SUCCESS;
}

static int note(MPI_Comm c, int key, void *value, void *state) {
    strncat(deleted, value, 1);
    return MPI_Barrier(c);
}

static void attributes(void) {
    int first, second, flag, *bound;
    char *value;
    MPI_Comm copy;
    MPI_Comm_create_keyval(next_letter, note, &first, NULL);
    MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, note, &second, NULL);
    MPI_Comm_set_attr(MPI_COMM_SELF, first, "ab");
    MPI_Comm_set_attr(MPI_COMM_SELF, second, "c");
    MPI_Comm_dup(MPI_COMM_SELF, &copy);
    MPI_Comm_get_attr(copy, second, &value, &flag);
    CHECK(!flag);
    MPI_Comm_get_attr(copy, first, &value, &flag);
    CHECK(flag && *value == 'b');
    MPI_Comm_free_keyval(&first);
    MPI_Comm_free(&copy);
    MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &flag);
    CHECK(first == MPI_KEYVAL_INVALID && flag && *bound >= 32767);
}

static void info(void) {
    MPI_Info i, copy;
    char text[MPI_MAX_INFO_KEY];
    int length = 3, flag, n;
    MPI_Info_create(&i);
    MPI_Info_set(i, "gone", "1");
    MPI_Info_set(i, "colour", "green");
    MPI_Info_delete(i, "gone");
    MPI_Info_dup(MPI_Info_fromint(MPI_Info_toint(i)), &copy);
    MPI_Info_free(&i);
    MPI_Info_get_string(copy, "colour", &length, text, &flag);
    CHECK(flag && length == 6 && !strcmp(text, "gr"));
    MPI_Info_get_nkeys(copy, &n);
    MPI_Info_get_nthkey(copy, 0, text);
    CHECK(n == 1 && !strcmp(text, "colour") && i == MPI_INFO_NULL);
}

static void names(void) {
    char name[MPI_MAX_OBJECT_NAME];
    int length;
    MPI_Type_get_name(MPI_DOUBLE_INT, name, &length);
    CHECK(!strcmp(name, "MPI_DOUBLE_INT") && length == 14);
    MPI_Comm_get_name(MPI_COMM_NULL, name, &length);
    CHECK(!strcmp(name, "MPI_COMM_NULL"));
    MPI_Comm_set_name(WORLD, "all");
    MPI_Comm_get_name(WORLD, name, &length);
    CHECK(!strcmp(name, "all"));
}

static void tools(void) {
    int n = -1, level;
    CHECK(MPI_T_cvar_get_num(&n) == MPI_T_ERR_NOT_INITIALIZED);
    MPI_T_init_thread(MPI_THREAD_SINGLE, &level);
    CHECK(MPI_T_pvar_get_num(&n) == MPI_SUCCESS && n == 0 && MPI_T_cvar_get_index("x", &n) == MPI_T_ERR_INVALID_NAME);
    MPI_T_finalize();
}

int main(void) {
    int flag;
    info();
    tools();
    begin();
    attributes();
    names();
    end();
    MPI_Finalized(&flag);
    CHECK(flag && !strcmp(deleted, "bca") && intercepted == 3);
}
