// PMIx is found at run time. Its header's macros call into the library, which is
// not linked, so these shims fill the structures themselves.

#include <dlfcn.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#if __has_include(<pmix.h>) && __has_include(<pmix_version.h>)
#define HAVE_PMIX 1
#include <pmix.h>

#define PMIX_CALLS(X) X(Init) X(Finalize) X(Abort) X(Put) X(Commit) X(Fence) X(Get) X(Error_string)
#define DECLARE(name) static __typeof__(PMIx_##name) *call_##name;
#define RESOLVE(name) if (!(call_##name = dlsym(library, "PMIx_" #name))) return dlerror();
PMIX_CALLS(DECLARE)

static pmix_proc_t self;

static const char *load(void) {
	void *library = dlopen("libpmix.so.2", RTLD_NOW | RTLD_GLOBAL);
	if (!library) return dlerror();
	PMIX_CALLS(RESOLVE)
	return NULL;
}

static int start(uint32_t *rank) {
	int status = call_Init(&self, NULL, 0);
	*rank = self.rank;
	return status;
}

static int get(pmix_rank_t rank, const char *key, pmix_data_type_t type, pmix_value_t *out) {
	pmix_proc_t proc = self;
	// A value may have to be fetched from another host, and a missing one is waited for.
	pmix_info_t seconds = {.key = PMIX_TIMEOUT, .value = {.type = PMIX_INT, .data.integer = 60}};
	pmix_value_t *value;
	proc.rank = rank;
	int status = call_Get(&proc, key, &seconds, 1, &value);
	if (status != PMIX_SUCCESS) return status;
	*out = *value;
	free(value);
	return out->type == type ? PMIX_SUCCESS : PMIX_ERR_TYPE_MISMATCH;
}

static int get_size(uint32_t *size) {
	pmix_value_t value = {0};
	int status = get(PMIX_RANK_WILDCARD, PMIX_JOB_SIZE, PMIX_UINT32, &value);
	*size = value.data.uint32;
	return status;
}

static int get_string(uint32_t rank, const char *key, char **text) {
	pmix_value_t value = {0};
	int status = get(rank, key, PMIX_STRING, &value);
	*text = status == PMIX_SUCCESS ? value.data.string : NULL;
	return status;
}

static int get_local_peers(char **list) { return get_string(PMIX_RANK_WILDCARD, PMIX_LOCAL_PEERS, list); }

static int put_string(const char *key, char *text) {
	pmix_key_t name;
	snprintf(name, sizeof name, "%s", key);
	return call_Put(PMIX_GLOBAL, name, &(pmix_value_t){.type = PMIX_STRING, .data.string = text});
}

// The values are collected, as their owner may have left when one is wanted.
static int fence(void) {
	pmix_info_t collect = {.key = PMIX_COLLECT_DATA, .value = {.type = PMIX_BOOL, .data.flag = true}};
	int status = call_Commit();
	return status != PMIX_SUCCESS ? status : call_Fence(NULL, 0, &collect, 1);
}

static void abort_job(int code) { call_Abort(code, "", NULL, 0); }
static int finalize(void) { return call_Finalize(NULL, 0); }
static const char *describe(int status) { return call_Error_string(status); }

#else // These only let the Go code compile.
#define HAVE_PMIX 0
#define PMIX_SUCCESS 0
#define ABSENT { abort(); }
static const char *load(void) ABSENT
static int start(uint32_t *rank) ABSENT
static int get_size(uint32_t *size) ABSENT
static int get_string(uint32_t rank, const char *key, char **text) ABSENT
static int get_local_peers(char **list) ABSENT
static int put_string(const char *key, char *text) ABSENT
static int fence(void) ABSENT
static void abort_job(int code) ABSENT
static int finalize(void) ABSENT
static const char *describe(int status) ABSENT
#endif
