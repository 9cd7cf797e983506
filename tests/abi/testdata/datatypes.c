#include <stddef.h>

#include "check.h"

static void structs_at_absolute_addresses(void) {
    int a = 3;
    double b[2] = {4, 5};
    struct flat { int a; double b[2]; } to = {0};
    MPI_Aint where[2], offsets[] = {offsetof(struct flat, a), offsetof(struct flat, b)}, lb, extent;
    MPI_Datatype scattered, flat, members[] = {MPI_INT, MPI_DOUBLE};
    MPI_Status s;
    int lengths[] = {1, 2}, elements;
    MPI_Get_address(&a, &where[0]);
    MPI_Get_address(b, &where[1]);
    MPI_Type_create_struct(2, lengths, where, members, &scattered);
    MPI_Type_create_struct(2, lengths, offsets, members, &flat);
    MPI_Type_commit(&scattered);
    MPI_Type_commit(&flat);
    MPI_Type_get_extent(flat, &lb, &extent);
    MPI_Sendrecv(MPI_BOTTOM, 1, scattered, 0, 0, &to, 1, flat, 0, 0, WORLD, &s);
    CHECK(to.a == 3 && to.b[1] == 5 && lb == 0 && extent == sizeof to);
    MPI_Status_set_elements(&s, flat, 5);
    MPI_Get_elements(&s, flat, &elements);
    CHECK(elements == 5 && count_of(&s, MPI_BYTE) == 32 && count_of(&s, flat) == MPI_UNDEFINED);
}

static void decoding(void) {
    MPI_Datatype inner, outer, found;
    MPI_Count ni, na, nc, nt, counts[3], bytes;
    int integers[3], combiner, small, n[3];
    MPI_Type_vector(2, 3, 4, MPI_SHORT, &inner);
    MPI_Type_create_hvector_c(1 << 30, 1, 64, inner, &outer);
    MPI_Type_free(&inner);
    MPI_Type_size_c(outer, &bytes);
    MPI_Type_size(outer, &small);
    CHECK(bytes == 12LL << 30 && small == MPI_UNDEFINED);
    MPI_Type_get_envelope_c(outer, &ni, &na, &nc, &nt, &combiner);
    CHECK(ni == 0 && na == 0 && nc == 3 && nt == 1 && combiner == MPI_COMBINER_HVECTOR);
    MPI_Type_get_contents_c(outer, 0, 0, 3, 1, NULL, NULL, counts, &found);
    MPI_Type_get_envelope(found, &n[0], &n[1], &n[2], &combiner);
    MPI_Type_get_contents(found, 3, 0, 1, integers, NULL, &inner);
    CHECK(counts[2] == 64 && combiner == MPI_COMBINER_VECTOR && integers[2] == 4 && inner == MPI_SHORT);
    MPI_Type_free(&found);
}

static void packing(void) {
    int grid[3][4] = {{0, 1, 2, 3}, {4, 5, 6, 7}, {8, 9, 10, 11}}, box[4], position = 0;
    char room[16];
    MPI_Datatype t;
    MPI_Type_create_subarray(2, (int[]){3, 4}, (int[]){2, 2}, (int[]){1, 2}, MPI_ORDER_C, MPI_INT, &t);
    MPI_Type_commit(&t);
    MPI_Pack(grid, 1, t, room, sizeof room, &position, WORLD);
    CHECK(position == 16);
    position = 0;
    MPI_Unpack(room, sizeof room, &position, box, 4, MPI_INT, WORLD);
    CHECK(box[0] == 6 && box[1] == 7 && box[2] == 10 && box[3] == 11);
}

static void external32(void) {
    unsigned char room[20];
    long number = -2;
    long double real = -1.5L;
    MPI_Aint position = 0;
    MPI_Pack_external("external32", &number, 1, MPI_LONG, room, sizeof room, &position);
    MPI_Pack_external("external32", &real, 1, MPI_LONG_DOUBLE, room, sizeof room, &position);
    CHECK(position == 20 && !memcmp(room, "\xff\xff\xff\xfe\xbf\xff\x80\0\0\0\0\0\0\0\0\0\0\0\0\0", 20));
    number = real = position = 0;
    MPI_Unpack_external("external32", room, sizeof room, &position, &number, 1, MPI_LONG);
    MPI_Unpack_external("external32", room, sizeof room, &position, &real, 1, MPI_LONG_DOUBLE);
    CHECK(number == -2 && real == -1.5L);
}

int main(void) {
    begin();
    structs_at_absolute_addresses();
    decoding();
    packing();
    external32();
    return end();
}
