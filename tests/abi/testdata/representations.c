/* Data representations in files, and the types of value-index pairs. Usage: representations DIRECTORY */
#include <stddef.h>
#include <stdint.h>

#include "check.h"

/* In the representation "wide", an int takes 8 bytes and is stored with the state added. */
static int64_t bias = 1000;
static int refuses;

static int extent_of(MPI_Datatype type, MPI_Aint *extent, void *state) {
    int bytes;
    MPI_Type_size(type, &bytes);
    *extent = type == MPI_INT && state ? 8 : bytes;
    return MPI_SUCCESS;
}

static int *item(void *memory, MPI_Datatype type, MPI_Offset i) {
    MPI_Aint lb, extent;
    CHECK(MPI_Type_get_extent(type, &lb, &extent) == MPI_SUCCESS);
    return (int *)((char *)memory + i * extent);
}

static int widen(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++)
        ((int64_t *)file)[i] = *item(memory, type, position + i) + *(int64_t *)state;
    return refuses;
}

static int narrow(void *memory, MPI_Datatype type, int count, void *file, MPI_Offset position, void *state) {
    for (int i = 0; i < count; i++)
        *item(memory, type, position + i) = (int)(((int64_t *)file)[i] - *(int64_t *)state);
    return refuses;
}

static MPI_Aint extent_in(MPI_File f, MPI_Datatype type) {
    MPI_Aint extent;
    return MPI_File_get_type_extent(f, type, &extent) == MPI_SUCCESS ? extent : -1;
}

static void registered(MPI_File f) {
    int out[3] = {rank, 10 + rank, 20 + rank}, in[8] = {0};
    int64_t raw[3];
    char name[MPI_MAX_DATAREP_STRING];
    MPI_Datatype spaced, three, gaps, etype, filetype;
    MPI_Request request;
    MPI_Status status;
    MPI_Offset disp;
    CHECK(MPI_File_set_view(f, 0, MPI_INT, MPI_INT, "Wide", MPI_INFO_NULL) == MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK(MPI_Register_datarep("Wide", narrow, widen, extent_of, &bias) == MPI_SUCCESS);
    CHECK(MPI_Register_datarep("Wide", narrow, widen, extent_of, &bias) == MPI_ERR_DUP_DATAREP);
    CHECK(MPI_Register_datarep("native", narrow, widen, extent_of, &bias) == MPI_ERR_DUP_DATAREP);

    MPI_Type_contiguous(3, MPI_INT, &three);
    MPI_Type_vector(2, 1, 2, MPI_INT, &gaps);
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced);
    MPI_Type_commit(&three), MPI_Type_commit(&gaps), MPI_Type_commit(&spaced);
    CHECK(MPI_File_set_view(f, 0, MPI_INT, gaps, "Wide", MPI_INFO_NULL) == MPI_ERR_UNSUPPORTED_DATAREP);
    CHECK(MPI_File_set_view(f, 0, MPI_INT, three, "Wide", MPI_INFO_NULL) == MPI_SUCCESS);
    MPI_File_get_view(f, &disp, &etype, &filetype, name);
    CHECK(!strcmp(name, "Wide") && extent_in(f, MPI_INT) == 8 && extent_in(f, three) == 24 && extent_in(f, MPI_SHORT) == 2);
    CHECK(!MPI_File_write_at_all(f, 3 * rank, out, 3, MPI_INT, &status) && count_of(&status, MPI_INT) == 3);

    refuses = MPI_ERR_OTHER;
    CHECK(MPI_File_write_at(f, 3 * rank, in, 3, MPI_INT, IGNORE) == MPI_ERR_CONVERSION);
    CHECK(MPI_File_read_at(f, 3 * rank, in, 1, MPI_INT, IGNORE) == MPI_ERR_CONVERSION);
    refuses = MPI_SUCCESS;

    CHECK(!MPI_File_iread_at(f, 3 * rank, in, 3, spaced, &request));
    MPI_Type_free(&spaced);
    CHECK(!MPI_Wait(&request, &status) && count_of(&status, MPI_INT) == 3);
    CHECK(in[0] == out[0] && in[1] == 0 && in[2] == out[1] && in[4] == out[2]);

    /* Without conversions, the bytes are as in memory. */
    CHECK(!MPI_Register_datarep_c("plain", MPI_CONVERSION_FN_NULL_C, MPI_CONVERSION_FN_NULL_C, extent_of, NULL));
    CHECK(!MPI_File_set_view(f, 0, MPI_INT64_T, MPI_INT64_T, "plain", MPI_INFO_NULL));
    CHECK(!MPI_File_read_at(f, 3 * rank, raw, 3, MPI_INT64_T, IGNORE) && raw[0] == bias + rank && raw[2] == bias + 20 + rank);
}

static void long_in_external32(MPI_File f) {
    long out[2] = {-2 - rank, 258}, in[2];
    unsigned char raw[8];
    CHECK(!MPI_File_set_view(f, 0, MPI_LONG, MPI_LONG, "external32", MPI_INFO_NULL) && extent_in(f, MPI_LONG) == 4);
    CHECK(!MPI_File_write_at(f, 2 * rank, out, 2, MPI_LONG, IGNORE));
    CHECK(!MPI_File_read_at(f, 2 * rank, in, 2, MPI_LONG, IGNORE) && !memcmp(in, out, sizeof in));
    MPI_Request dropped;
    memset(in, 0, sizeof in);
    CHECK(!MPI_File_iread_at(f, 2 * rank, in, 2, MPI_LONG, &dropped) && !MPI_Request_free(&dropped));
    CHECK(!MPI_File_sync(f) && !memcmp(in, out, sizeof in));
    CHECK(!MPI_File_set_view(f, 0, MPI_BYTE, MPI_BYTE, "native", MPI_INFO_NULL));
    CHECK(!MPI_File_read_at(f, 8 * rank, raw, 8, MPI_BYTE, IGNORE) && raw[3] == 254 - rank && raw[6] == 1 && raw[7] == 2);
}

static MPI_Datatype pair_of(MPI_Datatype value, MPI_Datatype index) {
    MPI_Datatype pair;
    MPI_Type_get_value_index(value, index, &pair);
    return pair;
}

static void pairs(void) {
    MPI_Datatype unordered[] = {MPI_BYTE,   MPI_PACKED,  MPI_CHAR,           MPI_WCHAR, MPI_CHARACTER,
                                MPI_C_BOOL, MPI_LOGICAL, MPI_C_FLOAT_COMPLEX, MPI_2INT};
    for (size_t i = 0; i < sizeof unordered / sizeof *unordered; i++)
        CHECK(pair_of(unordered[i], MPI_INT) == MPI_DATATYPE_NULL && pair_of(MPI_INT, unordered[i]) == MPI_DATATYPE_NULL);
    CHECK(pair_of(MPI_FLOAT, MPI_FLOAT) == MPI_DATATYPE_NULL && pair_of(MPI_DOUBLE, MPI_DOUBLE) == MPI_DATATYPE_NULL);
    CHECK(pair_of(MPI_LONG_DOUBLE, MPI_INT) == MPI_LONG_DOUBLE_INT && pair_of(MPI_REAL, MPI_REAL) == MPI_2REAL);

    struct { float value; int64_t index; } mine[2] = {{rank, -rank}, {-rank, rank}}, best[2];
    MPI_Datatype unnamed = pair_of(MPI_FLOAT, MPI_INT64_T);
    CHECK(unnamed == pair_of(MPI_FLOAT, MPI_INT64_T));
    MPI_Allreduce(mine, best, 2, unnamed, MPI_MAXLOC, WORLD);
    CHECK(best[0].value == size - 1 && best[0].index == 1 - size && best[1].value == 0 && best[1].index == 0);
}

int main(int argc, char **argv) {
    char path[4096];
    MPI_File f;
    begin();
    snprintf(path, sizeof path, "%s/represented", argv[1]);
    CHECK(!MPI_File_open(WORLD, path, MPI_MODE_CREATE | MPI_MODE_RDWR, MPI_INFO_NULL, &f));
    registered(f);
    long_in_external32(f);
    CHECK(!MPI_File_close(&f));
    pairs();
    return end();
}
