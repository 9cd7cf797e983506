// UCX is found at run time, and reports through callbacks. Those below only make
// lists, which Go reads. Buffers pass as integers: their owner has pinned them.

#include <stdio.h>
#include <stdlib.h>

#if __has_include(<ucp/api/ucp_version.h>)
#include <ucp/api/ucp_version.h>
#endif
#if UCP_API_MAJOR * 100 + UCP_API_MINOR >= 113
#define MUCX_HEADERS 1
#include <ucp/api/ucp.h>
#else
#define MUCX_HEADERS 0
#include "absent.h"
#endif

#define MUCX_FUNCTIONS(F) \
	F(ucs_status_string) F(ucp_get_version) F(ucp_config_read) F(ucp_config_modify) \
	F(ucp_config_release) F(ucp_init_version) F(ucp_context_print_info) F(ucp_cleanup) \
	F(ucp_worker_create) F(ucp_worker_query) F(ucp_worker_release_address) F(ucp_worker_get_efd) \
	F(ucp_worker_progress) F(ucp_worker_arm) F(ucp_worker_destroy) F(ucp_ep_create) F(ucp_ep_close_nbx) \
	F(ucp_tag_send_nbx) F(ucp_tag_recv_nbx) F(ucp_request_cancel) F(ucp_request_free) F(ucp_mem_map) F(ucp_mem_unmap)

#define MUCX_FIELD(name) __typeof__(name) *name;
struct mucx_library { MUCX_FUNCTIONS(MUCX_FIELD) };
extern struct mucx_library mucx;

// The names of the library's fields, in order.
#define MUCX_NAME(name) #name " "
static inline const char *mucx_names(void) { return MUCX_FUNCTIONS(MUCX_NAME); }

static inline const char *mucx_status(ucs_status_t status) { return mucx.ucs_status_string(status); }
static inline void mucx_version(unsigned *major, unsigned *minor, unsigned *release) { mucx.ucp_get_version(major, minor, release); }
static inline ucs_status_t mucx_config_read(ucp_config_t **config) { return mucx.ucp_config_read(NULL, NULL, config); }
static inline void mucx_config_release(ucp_config_t *config) { mucx.ucp_config_release(config); }
static inline ucs_status_t mucx_config_modify(ucp_config_t *config, const char *name, const char *value) {
	return mucx.ucp_config_modify(config, name, value);
}
static inline ucs_status_t mucx_init(ucp_params_t *params, ucp_config_t *config, ucp_context_h *context) {
	return mucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, params, config, context);
}
static inline void mucx_cleanup(ucp_context_h context) { mucx.ucp_cleanup(context); }

// The caller frees the text.
static inline char *mucx_describe(ucp_context_h context) {
	char *text = NULL;
	size_t size;
	FILE *stream = open_memstream(&text, &size);
	if (stream) {
		mucx.ucp_context_print_info(context, stream);
		fclose(stream);
	}
	return text;
}

struct mucx_worker {
	ucp_worker_h handle;
	struct mucx_op *first, *last; // finished, and not yet taken
	_Bool failures;               // some peer has failed
};

struct mucx_op {
	struct mucx_worker *worker;
	struct mucx_op *next;
	void *request; // UCX's, from the posting until the operation is taken
	ucp_mem_h region; // if its buffer is registered
	long id;
	size_t length;
	ucs_status_t status;
};

struct mucx_peer {
	struct mucx_worker *worker;
	ucp_ep_h endpoint;
	ucs_status_t status;
};

static inline ucs_status_t mucx_worker_create(ucp_context_h context, ucp_worker_params_t *params, struct mucx_worker *w) {
	return mucx.ucp_worker_create(context, params, &w->handle);
}
static inline ucs_status_t mucx_query(struct mucx_worker *w, ucp_worker_attr_t *attr) { return mucx.ucp_worker_query(w->handle, attr); }
static inline void mucx_release_address(struct mucx_worker *w, ucp_address_t *a) { mucx.ucp_worker_release_address(w->handle, a); }
static inline ucs_status_t mucx_fd(struct mucx_worker *w, int *fd) { return mucx.ucp_worker_get_efd(w->handle, fd); }
static inline unsigned mucx_progress(struct mucx_worker *w) { return mucx.ucp_worker_progress(w->handle); }
static inline ucs_status_t mucx_arm(struct mucx_worker *w) { return mucx.ucp_worker_arm(w->handle); }
static inline void mucx_worker_destroy(struct mucx_worker *w) { mucx.ucp_worker_destroy(w->handle); }
static inline void mucx_cancel(struct mucx_op *op) { mucx.ucp_request_cancel(op->worker->handle, op->request); }
static inline void mucx_request_free(struct mucx_op *op) { mucx.ucp_request_free(op->request); }

static inline ucs_status_t mucx_register(ucp_context_h context, struct mucx_op *op, uintptr_t buf, size_t len) {
	ucp_mem_map_params_t params = {
		.field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH | UCP_MEM_MAP_PARAM_FIELD_PROT,
		.address = (void *)buf,
		.length = len,
		.prot = UCP_MEM_MAP_PROT_LOCAL_READ | UCP_MEM_MAP_PROT_REMOTE_READ, // it may be read-only
	};
	return mucx.ucp_mem_map(context, &params, &op->region);
}
static inline void mucx_deregister(ucp_context_h context, struct mucx_op *op) { mucx.ucp_mem_unmap(context, op->region); }

static inline void mucx_sent(void *request, ucs_status_t status, void *data) {
	struct mucx_op *op = data;
	struct mucx_worker *w = op->worker;
	op->status = status;
	op->next = NULL;
	*(w->first ? &w->last->next : &w->first) = op;
	w->last = op;
}

static inline void mucx_received(void *request, ucs_status_t status, const ucp_tag_recv_info_t *info, void *data) {
	((struct mucx_op *)data)->length = status == UCS_OK ? info->length : 0;
	mucx_sent(request, status, data);
}

// Receives if peer is null. Returns UCS_INPROGRESS if a callback is to come.
static inline ucs_status_t mucx_post(struct mucx_op *op, struct mucx_peer *peer, uintptr_t buf, size_t len, uint64_t tag) {
	ucp_request_param_t params = {
		.op_attr_mask = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA | UCP_OP_ATTR_FIELD_MEMORY_TYPE,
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
}

static inline void mucx_failed(void *data, ucp_ep_h endpoint, ucs_status_t status) {
	struct mucx_peer *peer = data;
	peer->status = status;
	peer->worker->failures = 1;
}

static inline ucs_status_t mucx_connect(struct mucx_peer *peer, const void *address) {
	ucp_ep_params_t params = {
		.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE |
			      UCP_EP_PARAM_FIELD_ERR_HANDLER,
		.address = address,
		.err_mode = UCP_ERR_HANDLING_MODE_PEER,
		.err_handler = {mucx_failed, peer},
	};
	return mucx.ucp_ep_create(peer->worker->handle, &params, &peer->endpoint);
}

// Needs nothing of the peer, and no callback of the endpoint's follows.
static inline void mucx_disconnect(struct mucx_peer *peer) {
	ucp_request_param_t params = {.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS, .flags = UCP_EP_CLOSE_FLAG_FORCE};
	ucs_status_ptr_t request = mucx.ucp_ep_close_nbx(peer->endpoint, &params);
	if (UCS_PTR_IS_PTR(request))
		mucx.ucp_request_free(request);
}
