//go:build cgo

/* Cuts a forked child off from the rank. It cannot enter Go, and it must not keep open what
 * other processes watch to learn of the rank's death. */
#define _GNU_SOURCE
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdlib.h>
#include <unistd.h>

#include "process.h"

bool methane_forked;

enum { MARK = 16 }; /* clofork.Mark */

static void close_if_marked(int fd) {
    if (fcntl(fd, F_GETSIG) == MARK)
        close(fd);
}

static void close_marked(void) {
    DIR *descriptors = opendir("/proc/self/fd");
    if (!descriptors) { /* none is free, or there is no /proc */
        for (long fd = sysconf(_SC_OPEN_MAX); fd-- > 0;)
            close_if_marked((int)fd);
        return;
    }
    for (struct dirent *entry; (entry = readdir(descriptors));)
        close_if_marked(atoi(entry->d_name));
    closedir(descriptors);
}

static void in_child(void) {
    int saved = errno;
    if (!methane_forked)
        close_marked();
    methane_forked = true;
    methane_place = UNKNOWN;
    errno = saved;
}

void methane_prepare_fork(void) { pthread_atfork(NULL, NULL, in_child); }
