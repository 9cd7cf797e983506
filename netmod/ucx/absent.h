// Where UCX's headers are not installed, or too old, this declares the names that the package
// uses, so that it compiles. The layouts and values mean nothing: load fails first.

#include <stdint.h>

#ifndef UCP_API_MAJOR
enum { UCP_API_MAJOR, UCP_API_MINOR };
#endif
enum {
	UCS_OK, UCS_INPROGRESS, UCS_ERR_BUSY, UCS_MEMORY_TYPE_HOST, UCS_THREAD_MODE_SERIALIZED,
	UCP_EP_CLOSE_FLAG_FORCE, UCP_EP_PARAM_FIELD_ERR_HANDLER, UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE,
	UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, UCP_ERR_HANDLING_MODE_PEER, UCP_FEATURE_TAG, UCP_FEATURE_WAKEUP,
	UCP_OP_ATTR_FIELD_CALLBACK, UCP_OP_ATTR_FIELD_FLAGS, UCP_OP_ATTR_FIELD_MEMORY_TYPE, UCP_OP_ATTR_FIELD_USER_DATA,
	UCP_OP_ATTR_FLAG_NO_IMM_CMPL, UCP_PARAM_FIELD_ESTIMATED_NUM_EPS, UCP_PARAM_FIELD_FEATURES,
	UCP_WORKER_ADDRESS_FLAG_NET_ONLY, UCP_WORKER_ATTR_FIELD_ADDRESS, UCP_WORKER_ATTR_FIELD_ADDRESS_FLAGS,
	UCP_WORKER_PARAM_FIELD_THREAD_MODE, UCP_OP_ATTR_FIELD_MEMH, UCP_MEM_MAP_PARAM_FIELD_ADDRESS,
	UCP_MEM_MAP_PARAM_FIELD_LENGTH, UCP_MEM_MAP_PARAM_FIELD_PROT, UCP_MEM_MAP_PROT_LOCAL_READ, UCP_MEM_MAP_PROT_REMOTE_READ,
};
#define UCS_PTR_IS_PTR(pointer) 0
#define UCS_PTR_RAW_STATUS(pointer) 0

typedef int ucs_status_t;
typedef uint64_t ucp_tag_t;
typedef void *ucs_status_ptr_t;
typedef struct ucp_address ucp_address_t;
typedef struct ucp_config ucp_config_t;
typedef struct ucp_context *ucp_context_h;
typedef struct ucp_ep *ucp_ep_h;
typedef struct ucp_mem *ucp_mem_h;
typedef struct ucp_worker *ucp_worker_h;
typedef struct { size_t length; } ucp_tag_recv_info_t;
typedef struct { int field_mask, features; size_t estimated_num_eps; } ucp_params_t;
typedef struct { int field_mask, prot; void *address; size_t length; } ucp_mem_map_params_t;
typedef struct { int field_mask, thread_mode; } ucp_worker_params_t;
typedef struct { int field_mask, address_flags, address_length; ucp_address_t *address; } ucp_worker_attr_t;
typedef struct { int field_mask, err_mode; const void *address, *err_handler[2]; } ucp_ep_params_t;
typedef struct { int op_attr_mask, flags, memory_type; void *user_data, *memh; struct { void *send, *recv; } cb; } ucp_request_param_t;

// The shim takes only the types of these.
const char *ucs_status_string(ucs_status_t);
typedef ucs_status_t mucx_call(const void *, ...);
typedef ucs_status_ptr_t mucx_request(void *, ...);
ucs_status_t ucp_init_version(int, ...);
mucx_call ucp_get_version, ucp_config_read, ucp_config_modify, ucp_config_release, ucp_context_print_info, ucp_cleanup,
	ucp_worker_create, ucp_worker_query, ucp_worker_release_address, ucp_worker_get_efd, ucp_worker_progress,
	ucp_worker_arm, ucp_worker_destroy, ucp_ep_create, ucp_request_cancel, ucp_request_free, ucp_mem_map, ucp_mem_unmap;
mucx_request ucp_ep_close_nbx, ucp_tag_send_nbx, ucp_tag_recv_nbx;
