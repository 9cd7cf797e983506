/* A thread's quick way into Go. internal/door explains it, and has the same layout. */
#pragma once
#include "host.h"

struct door {
    word c_stack; /* the program's, during a call through the door; or else 0 */
    word leave;
    word serve, sp, bp, g; /* serve is 0 while the door is closed */
    word *frame;
    int result;
    bool barred; /* the thread is one of Go's own, which calls MPI only from a callback or an exit handler */
};

extern __thread struct door methane_door;

/* Whether this thread can make a call through its door. */
static inline bool door_is_free(void) { return methane_door.serve && !methane_door.c_stack; }

/* Makes the call that the door's frame describes. */
void methane_door_enter(struct door *door);

/* Opens this thread's door, if the system has such, and room for it. */
void methane_open_door(void);

/* Closes it, if it is free. That must come before any other way into Go, or the thread's end. */
void methane_close_door(void);

/* Calls a function on the stack that the program has given this thread, whose bounds it may rely on. */
void methane_on_program_stack(void *argument, void (*function)(void *));
