//go:build cgo

/* Keeps the pages of buffers that the program allocates and frees at every step.
 *
 * glibc gives free memory back to the kernel from 128 KiB on, so each step would fault its buffers in
 * again, and those of messages would never stay on huge pages. But it learns: once a larger block has been
 * freed, it keeps up to twice as much. This teaches it sooner. The MALLOC_ settings and mallopt still
 * prevail, and to any other allocator it is just one more block. */
#include <stdlib.h>

#include "process.h"

void methane_prepare_heap(void) {
    enum { KEPT_BYTES = 8 << 20 };
    void *volatile block = malloc(KEPT_BYTES / 2);
    free(block);
}
