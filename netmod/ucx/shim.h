// UCX is found at run time, and Go reaches it through this file. It reports through callbacks, which
// only make lists for Go to read. Buffers pass as integers: their owner has pinned them.

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define MUCX_FUNCTIONS(F) \
	F(ucs_status_string) F(ucp_get_version) \
	F(ucp_config_read) F(ucp_config_modify) F(ucp_config_release) \
	F(ucp_init_version) F(ucp_context_print_info) F(ucp_cleanup) \
	F(ucp_worker_create) F(ucp_worker_query) F(ucp_worker_release_address) \
	F(ucp_worker_get_efd) F(ucp_worker_progress) F(ucp_worker_arm) F(ucp_worker_destroy) \
	F(ucp_ep_create) F(ucp_ep_close_nbx) F(ucp_mem_map) F(ucp_mem_unmap) \
	F(ucp_tag_send_nbx) F(ucp_tag_recv_nbx) F(ucp_request_cancel) F(ucp_request_free)
#define MUCX_NAME(name) #name " "
#define MUCX_NAMES MUCX_FUNCTIONS(MUCX_NAME)

#if __has_include(<ucp/api/ucp_version.h>)
#include <ucp/api/ucp_version.h>
#endif
#if UCP_API_MAJOR * 100 + UCP_API_MINOR >= 113
#include <ucp/api/ucp.h>
#define MUCX_HEADERS 1
#define MUCX_FIELD(name) __typeof__(name) *name;
#define BODY(...) __VA_ARGS__
#else
// With no headers of UCX, or old ones, the package must still compile. So the functions below lose
// their bodies, and what else they need is declared here. None of it is ever used, since load fails first.
#define MUCX_HEADERS 0
#define MUCX_FIELD(name) void *name;
#define BODY(...) { abort(); }
enum { UCS_OK, UCS_INPROGRESS, UCS_ERR_BUSY };
typedef int ucs_status_t, ucp_config_t, ucp_tag_recv_info_t;
typedef struct ucp_context *ucp_context_h;
#endif

extern struct mucx_library { MUCX_FUNCTIONS(MUCX_FIELD) } mucx;

// The call that has failed, if any, and why.
typedef struct {
	const char *call;
	ucs_status_t status;
} mucx_result;

#define TRY(call, ...) do { \
	ucs_status_t status = mucx.call(__VA_ARGS__); \
	if (status != UCS_OK) \
		return (mucx_result){#call, status}; \
} while (0)
#define SUCCESS (mucx_result){0}

static inline const char *mucx_status(int status) BODY({ return mucx.ucs_status_string(status); })

static inline void mucx_version(unsigned *major, unsigned *minor, unsigned *release) BODY({
	mucx.ucp_get_version(major, minor, release);
})

static inline void mucx_release_config(ucp_config_t **config) BODY({
	if (*config)
		mucx.ucp_config_release(*config);
})

// A null setting is left to the environment.
static inline mucx_result mucx_init(const char *threshold, const char *transports, const char *devices,
				    size_t peers, ucp_context_h *context) BODY({
	__attribute__((cleanup(mucx_release_config))) ucp_config_t *config = NULL;
	TRY(ucp_config_read, NULL, NULL, &config);
	TRY(ucp_config_modify, config, "RNDV_THRESH", threshold);
	if (transports)
		TRY(ucp_config_modify, config, "TLS", transports);
	if (devices)
		TRY(ucp_config_modify, config, "NET_DEVICES", devices);
	ucp_params_t params = {
		.field_mask = UCP_PARAM_FIELD_FEATURES | UCP_PARAM_FIELD_ESTIMATED_NUM_EPS,
		.features = UCP_FEATURE_TAG | UCP_FEATURE_WAKEUP,
		.estimated_num_eps = peers,
	};
	TRY(ucp_init_version, UCP_API_MAJOR, UCP_API_MINOR, &params, config, context);
	return SUCCESS;
})

static inline void mucx_cleanup(ucp_context_h context) BODY({ mucx.ucp_cleanup(context); })

// The caller frees the text.
static inline char *mucx_describe(ucp_context_h context) BODY({
	char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);
	if (stream) {
		mucx.ucp_context_print_info(context, stream);
		fclose(stream);
	}
	return text;
})

struct mucx_worker {
	ucp_context_h context;
	struct ucp_worker *handle;
	struct mucx_op *first, *last; // finished, and not yet taken
	_Bool failures; // some peer has failed
	int fd;
	void *address;
	int address_size;
};

struct mucx_op {
	struct mucx_worker *worker;
	struct mucx_op *next;
	void *request; // UCX's, from the posting until the operation is taken
	struct ucp_mem *region; // if its buffer is registered
	long id;
	size_t length;
	ucs_status_t status;
};

struct mucx_peer {
	struct mucx_worker *worker;
	struct ucp_ep *endpoint;
	ucs_status_t status;
};

static inline mucx_result mucx_start(struct mucx_worker *w) BODY({
	ucp_worker_params_t params = {
		.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE,
		.thread_mode = UCS_THREAD_MODE_SERIALIZED, // since goroutines move between threads
	};
	TRY(ucp_worker_create, w->context, &params, &w->handle);
	// UCX's own shared memory does not survive a peer's death, so it is left out.
	ucp_worker_attr_t attr = {
		.field_mask = UCP_WORKER_ATTR_FIELD_ADDRESS | UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
		.address_flags = UCP_WORKER_ADDRESS_FLAG_NET_ONLY,
	};
	TRY(ucp_worker_query, w->handle, &attr);
	w->address = attr.address;
	w->address_size = attr.address_length;
	TRY(ucp_worker_get_efd, w->handle, &w->fd);
	return SUCCESS;
})

static inline void mucx_stop(struct mucx_worker *w) BODY({
	if (w->address)
		mucx.ucp_worker_release_address(w->handle, w->address);
	mucx.ucp_worker_destroy(w->handle);
})

static inline unsigned mucx_progress(struct mucx_worker *w) BODY({
	return mucx.ucp_worker_progress(w->handle);
})

static inline int mucx_arm(struct mucx_worker *w) BODY({ return mucx.ucp_worker_arm(w->handle); })

static inline void mucx_cancel(struct mucx_op *op) BODY({
	if (op->request)
		mucx.ucp_request_cancel(op->worker->handle, op->request);
})

static inline void mucx_request_free(struct mucx_op *op) BODY({ mucx.ucp_request_free(op->request); })

static inline mucx_result mucx_register(struct mucx_op *op, uintptr_t buf, size_t len) BODY({
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH |
			      UCP_MEM_MAP_PARAM_FIELD_PROT,
		.address = (void *)buf,
		.length = len,
		.prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ, // it may be read-only
	};
	ucp_mem_h region;
	TRY(ucp_mem_map, op->worker->context, &params, &region);
	op->region = region;
	return SUCCESS;
})

static inline void mucx_deregister(struct mucx_op *op) BODY({
	mucx.ucp_mem_unmap(op->worker->context, op->region);
})

static inline void mucx_sent(void *request, ucs_status_t status, void *data) {
	struct mucx_op *op = data;
	struct mucx_worker *w = op->worker;
	op->status = status;
	op->next = NULL;
	*(w->first ? &w->last->next : &w->first) = op;
	w->last = op;
}

static inline void mucx_received(void *request, ucs_status_t status,
				 const ucp_tag_recv_info_t *info, void *data) BODY({
	struct mucx_op *op = data;
	op->length = status == UCS_OK ? info->length : 0;
	mucx_sent(request, status, op);
})

// Receives if peer is null. Returns UCS_INPROGRESS if a callback is to come.
static inline ucs_status_t mucx_post(struct mucx_op *op, struct mucx_peer *peer,
				     uintptr_t buf, size_t len, uint64_t tag) BODY({
	ucp_request_param_t params = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA |
				UCP_OP_ATTR_FIELD_MEMORY_TYPE,
		.user_data = op,
		.memory_type = UCS_MEMORY_TYPE_HOST,
	};
	if (op->region) {
		params.op_attr_mask |= UCP_OP_ATTR_FIELD_MEMH;
		params.memh = op->region;
	}
	ucs_status_ptr_t result;
	if (peer) {
		params.cb.send = mucx_sent;
		result = mucx.ucp_tag_send_nbx(peer->endpoint, (void *)buf, len, tag, &params);
	} else {
		params.op_attr_mask |= UCP_OP_ATTR_FLAG_NO_IMM_CMPL;
		params.cb.recv = mucx_received;
		result = mucx.ucp_tag_recv_nbx(op->worker->handle, (void *)buf, len, tag, ~(ucp_tag_t)0, &params);
	}
	if (!UCS_PTR_IS_PTR(result))
		return UCS_PTR_RAW_STATUS(result);
	op->request = result;
	return UCS_INPROGRESS;
})

static inline void mucx_failed(void *data, struct ucp_ep *endpoint, ucs_status_t status) {
	struct mucx_peer *peer = data;
	peer->status = status;
	peer->worker->failures = 1;
}

static inline mucx_result mucx_connect(struct mucx_peer *peer, const void *address) BODY({
	ucp_ep_params_t params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
			      UCP_EP_PARAM_FIELD_ERR_HANDLER,
		.address = address,
		.err_mode = UCP_ERR_HANDLING_MODE_PEER,
		.err_handler = {mucx_failed, peer},
	};
	TRY(ucp_ep_create, peer->worker->handle, &params, &peer->endpoint);
	return SUCCESS;
})

// Needs nothing of the peer, and no callback of the endpoint's follows.
static inline void mucx_disconnect(struct mucx_peer *peer) BODY({
	ucp_request_param_t params = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS,
		.flags = UCP_EP_CLOSE_FLAG_FORCE,
	};
	ucs_status_ptr_t request = mucx.ucp_ep_close_nbx(peer->endpoint, &params);
	if (UCS_PTR_IS_PTR(request))
		mucx.ucp_request_free(request);
})
