/* Prints how many nanoseconds a cache line takes from one of the first two usable cores to the other. */
#define _GNU_SOURCE
#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <time.h>

enum { SAMPLES = 20, ROUND_TRIPS = 500 };

/* Each side counts its moves on a line of its own. Side 0 moves first. */
static struct side {
    _Alignas(128) atomic_int moves;
    int core;
} sides[2];

static void bind_to(int core) {
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET(core, &set);
    pthread_setaffinity_np(pthread_self(), sizeof set, &set);
}

static void *follow(void *result) {
    bind_to(sides[1].core);
    for (int move = 1; move <= SAMPLES * ROUND_TRIPS; move++) {
        while (sides[0].moves < move)
            continue;
        sides[1].moves = move;
    }
    return result;
}

static double sample(int first) {
    struct timespec start, end;
    clock_gettime(CLOCK_MONOTONIC, &start);
    for (int move = first; move < first + ROUND_TRIPS; move++) {
        sides[0].moves = move;
        while (sides[1].moves < move)
            continue;
    }
    clock_gettime(CLOCK_MONOTONIC, &end);
    return ((end.tv_sec - start.tv_sec) * 1e9 + (end.tv_nsec - start.tv_nsec)) / (2 * ROUND_TRIPS);
}

int main(void) {
    cpu_set_t usable;
    int found = 0;
    sched_getaffinity(0, sizeof usable, &usable);
    for (int core = 0; core < CPU_SETSIZE && found < 2; core++)
        if (CPU_ISSET(core, &usable))
            sides[found++].core = core;
    if (found < 2) {
        fputs("distance: only one core is usable\n", stderr);
        return 1;
    }
    pthread_t follower;
    pthread_create(&follower, NULL, follow, NULL);
    bind_to(sides[0].core);
    double least = INFINITY; /* since an interruption can only add to a sample */
    for (int i = 0; i < SAMPLES; i++)
        least = fmin(least, sample(1 + i * ROUND_TRIPS));
    pthread_join(follower, NULL);
    printf("%.0f\n", least);
}
