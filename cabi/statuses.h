/* The calls that read or write a status, which C answers. A count must be of a predefined scalar type.
 * Each returns false to leave the call to Go, which is how every error is raised. */
#pragma once
#include "queries.h"

struct status { int source, tag, error; uint32_t low, high; int cancelled; };

/* Returns how many scalars a status counts, or -1 if Go has to say. */
static inline int64_t scalars_in(word status, word datatype) {
    const struct status *s = (const struct status *)status;
    uint32_t size = scalar_of(datatype).size;
    return status >= FIRST_ADDRESS && size && !s->high && s->low % size == 0 ? (int64_t)(s->low / size) : -1;
}

static inline bool answer_Get_count(word status, word datatype, word count) {
    int64_t n = scalars_in(status, datatype);
    return n >= 0 && put_int(count, n);
}

static inline bool answer_Get_count_c(word status, word datatype, word count) {
    int64_t n = scalars_in(status, datatype);
    return n >= 0 && put_wide(count, n);
}

static inline bool answer_Status_set_elements(word status, word datatype, int64_t count) {
    struct status *s = (struct status *)status;
    int64_t bytes = bytes_of(count, datatype);
    if (status < FIRST_ADDRESS || bytes < 0)
        return false;
    s->low = (uint32_t)bytes, s->high = (uint32_t)(bytes >> 32);
    return true;
}

#define answer_Get_elements answer_Get_count
#define answer_Get_elements_c answer_Get_count_c
#define answer_Get_elements_x answer_Get_count_c
#define answer_Status_set_elements_c answer_Status_set_elements
#define answer_Status_set_elements_x answer_Status_set_elements

#define STATUS_FIELD(field) \
    static inline bool answer_Status_get_##field(word status, word to) { \
        return status >= FIRST_ADDRESS && put_int(to, ((const struct status *)status)->field); \
    } \
    static inline bool answer_Status_set_##field(word status, int value) { \
        return status >= FIRST_ADDRESS && put_int((word)&((struct status *)status)->field, value); \
    }

STATUS_FIELD(source)
STATUS_FIELD(tag)
STATUS_FIELD(error)

static inline bool answer_Test_cancelled(word status, word flag) {
    return status >= FIRST_ADDRESS && put_int(flag, ((const struct status *)status)->cancelled != 0);
}

static inline bool answer_Status_set_cancelled(word status, int flag) {
    return status >= FIRST_ADDRESS && put_int((word)&((struct status *)status)->cancelled, flag != 0);
}
