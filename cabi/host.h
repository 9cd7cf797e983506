/* What the Go side asks of C. */
#pragma once
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

typedef uintptr_t word;

/* The standard's special addresses lie below this. */
enum { FIRST_ADDRESS = 4096 };

/* Lets the program run, once Go has set up the tables of published.h. */
void methane_loaded(word tables);

/* Returns when the program has called MPI_Abort. */
struct abort_request { int code; const char *message; };
struct abort_request methane_await_abort(void);

word methane_alloc(size_t size, size_t alignment);
word methane_thread(void);
word methane_environ(void);
void methane_flush(void);
void methane_call_at_exit(void);

/* Writes out the program's buffered output, if the signal would end the process. */
void methane_flush_before(int signal);

int methane_call_back(word function, const word *args);
void methane_reduce(word function, word in, word inout, int64_t count, word datatype);
void methane_reduce_long_double(int kernel, word in, word inout, size_t count);
