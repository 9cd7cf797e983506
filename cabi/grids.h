/* The queries about a Cartesian topology, which C answers as core/topo/grid.go does.
 * Each returns false to leave the call to Go, which is how every error is raised. */
#pragma once
#include "queries.h"

enum { CART = 211, NO_PROCESS = -3 };

/* Returns where a coordinate is in a dimension, or -1 if it is outside. */
static inline int64_t place_in(struct dim d, int64_t at) {
    if (at >= 0 && at < d.size)
        return at;
    return d.periodic ? (at % d.size + d.size) % d.size : -1;
}

static inline bool put_coords(const struct comm *c, int rank, int room, word coords) {
    if (c->topology != CART || rank < 0 || rank >= c->size || room < c->grid.length || coords < FIRST_ADDRESS)
        return false;
    for (int64_t i = c->grid.length - 1; i >= 0; i--) {
        int size = (int)c->grid.at[i].size;
        ((int *)coords)[i] = rank % size;
        rank /= size;
    }
    return true;
}

static inline bool put_grid(const struct comm *c, int room, word sizes, word periods, word coords) {
    if (sizes < FIRST_ADDRESS || periods < FIRST_ADDRESS || !put_coords(c, (int)c->rank, room, coords))
        return false;
    for (int64_t i = 0; i < c->grid.length; i++)
        ((int *)sizes)[i] = (int)c->grid.at[i].size, ((int *)periods)[i] = c->grid.at[i].periodic;
    return true;
}

static inline bool put_rank_at(const struct comm *c, word coords, word to) {
    if (c->topology != CART || coords < FIRST_ADDRESS)
        return false;
    int64_t rank = 0;
    for (int64_t i = 0; i < c->grid.length; i++) {
        int64_t at = place_in(c->grid.at[i], ((const int *)coords)[i]);
        if (at < 0)
            return false;
        rank = rank * c->grid.at[i].size + at;
    }
    return put_int(to, rank);
}

static inline bool put_shifted(const struct comm *c, int dim, int64_t by, word to) {
    if (c->topology != CART || dim < 0 || dim >= c->grid.length)
        return false;
    int stride = 1;
    for (int64_t i = dim + 1; i < c->grid.length; i++)
        stride *= (int)c->grid.at[i].size;
    int64_t here = (int)c->rank / stride % (int)c->grid.at[dim].size, there = place_in(c->grid.at[dim], here + by);
    return put_int(to, there < 0 ? NO_PROCESS : c->rank + (there - here) * stride);
}

OF(comm, Topo_test, (word key, word kind), put_int(kind, r.topology))
OF(comm, Cartdim_get, (word key, word count), r.topology == CART && put_int(count, r.grid.length))
OF(comm, Cart_get, (word key, int room, word sizes, word periods, word coords),
    put_grid(&r, room, sizes, periods, coords))
OF(comm, Cart_coords, (word key, int rank, int room, word coords), put_coords(&r, rank, room, coords))
OF(comm, Cart_rank, (word key, word coords, word rank), put_rank_at(&r, coords, rank))
OF(comm, Cart_shift, (word key, int dim, int by, word source, word dest),
    put_shifted(&r, dim, -(int64_t)by, source) && put_shifted(&r, dim, by, dest))
