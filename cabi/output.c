//go:build cgo

/* Keeps what a program prints from being lost with its process.
 *
 * A launcher gives a rank a pipe, for which the C library would hold back kilobytes. So
 * standard output behaves as on a terminal instead: it is written at the end of each line,
 * and before standard input is read. With no buffer at all, every putchar would be a system
 * call, and other launchers would mix the ranks' lines. An unfinished line is written when
 * the process crashes or aborts, or its launcher warns it. */
#define _GNU_SOURCE
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <stdio_ext.h>

#include "host.h"

/* std::cout, std::clog and std::ostream::flush, which are null unless the program has them.
 * After sync_with_stdio(false) these streams have buffers of their own. */
extern void *cxx_out __asm__("_ZSt4cout") __attribute__((weak, visibility("default")));
extern void *cxx_log __asm__("_ZSt4clog") __attribute__((weak, visibility("default")));
extern void *cxx_flush(void **) __asm__("_ZNSo5flushEv") __attribute__((weak, visibility("default")));

static void flush_cxx(void **stream) {
    if (cxx_flush && stream && *stream) /* it starts with a pointer, once it has been constructed */
        cxx_flush(stream);
}

static bool has_room(FILE *stream) {
    struct pollfd output = {.fd = fileno_unlocked(stream), .events = POLLOUT};
    return poll(&output, 1, 0) == 1;
}

/* A C++ stream has no lock, so this is only for a process that is about to end. */
static void flush_for_good(void) {
    methane_flush();
    if (ftrylockfile(stdout) == 0) { /* std::cout may lead to it, and must not wait for it */
        flush_cxx(&cxx_out);
        flush_cxx(&cxx_log);
        funlockfile(stdout);
    } else if (has_room(stdout)) {
        /* So the lock's holder is not stuck in a write. A signal has caught it between
         * taking the lock and noting itself as the owner, and it will never go on. */
        fflush_unlocked(stdout);
    }
}

static bool has_default_action(int signal) {
    struct sigaction action;
    return sigaction(signal, NULL, &action) == 0 && action.sa_handler == SIG_DFL;
}

void methane_flush_before(int signal) {
    if (signal == SIGKILL || has_default_action(signal))
        flush_for_good();
}

static void crashed(int number, siginfo_t *info, void *context) {
    signal(number, SIG_DFL);
    flush_for_good();
    raise(number); /* which arrives on return, with the registers as they were */
}

static void buffer_lines(FILE *stream) {
    if (ftrylockfile(stream) != 0) /* a program that loads the library late may be reading it */
        return;
    if (__fbufsize(stream) != 1) /* or it has asked for no buffer */
        setvbuf(stream, NULL, _IOLBF, 0);
    funlockfile(stream);
}

/* Python has a buffer of its own too. These are null unless it is what loads the library. */
extern int Py_IsInitialized(void) __attribute__((weak, visibility("default")));
extern int Py_AddPendingCall(int (*)(void *), void *) __attribute__((weak, visibility("default")));
extern int PyRun_SimpleString(const char *) __attribute__((weak, visibility("default")));

/* The interpreter calls this on its main thread, between two instructions. */
static int buffer_python_lines(void *unused) {
    PyRun_SimpleString("try: __import__('sys').__stdout__.reconfigure(line_buffering=True)\n"
                       "except Exception: pass"); /* the program has closed it */
    return 0;
}

/* This runs before Go starts, which passes a fault in C on to the handler that it finds. */
__attribute__((constructor(101))) static void prepare_output(void) {
    buffer_lines(stdout);
    buffer_lines(stdin);
    methane_flush();
    if (Py_IsInitialized && Py_AddPendingCall && PyRun_SimpleString && Py_IsInitialized())
        Py_AddPendingCall(buffer_python_lines, NULL);

    static const int crashes[] = {SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGSEGV};
    struct sigaction action = {.sa_sigaction = crashed, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    for (size_t i = 0; i < sizeof crashes / sizeof *crashes; i++)
        if (has_default_action(crashes[i]))
            sigaction(crashes[i], &action, NULL);
}
