//go:build cgo

#define _GNU_SOURCE
#include <sys/mman.h>

#include "_cgo_export.h"

#include "door.h"

__thread struct door methane_door;

#ifdef __x86_64__

/* A fabric's library may be called on this stack, so it has the usual size of a thread's. */
enum { STACK_BYTES = 8 << 20, GUARD_BYTES = 64 << 10 };

static __thread char *stack;

/* In door_amd64.S. */
void methane_door_leave(void);
void methane_door_start(struct door *door, void (*serve)(void *), char *stack_end);
void methane_call_on(void *argument, void (*function)(void *), word stack_end);

void methane_open_door(void) {
    if (methane_door.barred)
        return;
    char *memory = mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
    if (memory == MAP_FAILED)
        return;
    mprotect(memory, GUARD_BYTES, PROT_NONE);
    stack = memory;
    methane_door.leave = (word)methane_door_leave;
    methane_door_start(&methane_door, methaneServe, stack + STACK_BYTES);
}

void methane_close_door(void) {
    if (!door_is_free())
        return;
    methane_door.frame = NULL;
    methane_door_enter(&methane_door);
    methane_door.serve = 0;
    munmap(stack, STACK_BYTES);
}

void methane_on_program_stack(void *argument, void (*function)(void *)) {
    char *here = __builtin_frame_address(0);
    if (methane_door.c_stack && here > stack && here < stack + STACK_BYTES)
        methane_call_on(argument, function, methane_door.c_stack);
    else
        function(argument);
}

#else

void methane_door_enter(struct door *door) {}
void methane_open_door(void) {}
void methane_close_door(void) {}
void methane_on_program_stack(void *argument, void (*function)(void *)) { function(argument); }

#endif
