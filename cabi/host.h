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

struct copied { word value; int keep, code; };
struct copied methane_copy_attr(word function, word object, int key, word state, word value);
int methane_delete_attr(word function, word object, int key, word state, word value);
int methane_query_request(word function, word state, void *status);
int methane_free_request(word function, word state);
int methane_cancel_request(word function, word state, bool completed);
int methane_file_extent(word function, word datatype, int64_t *extent, word state);
int methane_convert(word function, word memory, word datatype, int64_t items, void *stored, word state);
void methane_reduce(word function, word in, word inout, int64_t count, word datatype);
void methane_reduce_long_double(int kernel, word in, word inout, size_t count);
