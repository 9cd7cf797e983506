// Most of libfabric is inline functions, which Go cannot call, and the rest is
// found at run time. Buffers pass as integers: their owner has pinned them.

#include <stdlib.h>

#if __has_include(<rdma/fabric.h>)
#define MOFI_HEADERS 1
#include <rdma/fabric.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#else
#define MOFI_HEADERS 0
#include "absent.h"
#endif

struct mofi_library {
	__typeof__(fi_getinfo) *getinfo;
	__typeof__(fi_dupinfo) *dupinfo;
	__typeof__(fi_freeinfo) *freeinfo;
	__typeof__(fi_fabric) *fabric;
	__typeof__(fi_strerror) *strerror;
	__typeof__(fi_version) *version;
};
extern struct mofi_library mofi;

static inline int mofi_getinfo(const char *node, uint64_t flags, struct fi_info *hints, struct fi_info **list) {
	return mofi.getinfo(FI_VERSION(1, 17), node, NULL, flags, hints, list);
}
static inline struct fi_info *mofi_dupinfo(struct fi_info *info) { return mofi.dupinfo(info); }
static inline void mofi_freeinfo(struct fi_info *info) { mofi.freeinfo(info); }
static inline const char *mofi_strerror(int code) { return mofi.strerror(code); }
static inline uint32_t mofi_version(void) { return mofi.version(); }
static inline int mofi_fabric(struct fi_info *info, struct fid_fabric **fabric) {
	return mofi.fabric(info->fabric_attr, fabric, NULL);
}

// From version 2 on, this field is in an anonymous union, which Go cannot name.
static inline void mofi_want_manual_progress(struct fi_domain_attr *domain) { domain->data_progress = FI_PROGRESS_MANUAL; }

// The provider owns the first part of a context while its operation is posted.
struct mofi_context {
	struct fi_context2 provider;
	long id;
	struct fid_mr *region;
};

enum { MOFI_BATCH = 32, MOFI_PADDING = 64 };

struct mofi_endpoint {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	ssize_t result; // of a post or a read: cgo's way of returning one costs a call more
	struct fi_cq_msg_entry done[MOFI_BATCH];
	char padding[MOFI_PADDING]; // zeros, sent and received
};

static inline void mofi_post(uintptr_t endpoint, uintptr_t operation, _Bool recv,
			     size_t padding, uintptr_t buf, size_t len, fi_addr_t peer, uint64_t tag) {
	struct mofi_endpoint *e = (void *)endpoint;
	struct mofi_context *context = (void *)operation;
	if (padding) {
		struct iovec iov[] = {{e->padding, padding}, {(void *)buf, len}};
		e->result = recv ? fi_trecvv(e->ep, iov, NULL, 2, FI_ADDR_UNSPEC, tag, 0, context)
				 : fi_tsendv(e->ep, iov, NULL, 2, peer, tag, context);
		return;
	}
	void *desc = context->region ? fi_mr_desc(context->region) : NULL;
	e->result = recv ? fi_trecv(e->ep, (void *)buf, len, desc, FI_ADDR_UNSPEC, tag, 0, context)
			 : fi_tsend(e->ep, (void *)buf, len, desc, peer, tag, context);
}

static inline void mofi_read(uintptr_t endpoint) {
	struct mofi_endpoint *e = (void *)endpoint;
	e->result = fi_cq_read(e->cq, e->done, MOFI_BATCH);
}

// Makes progress, and leaves the completions in the queue.
static inline void mofi_progress(struct mofi_endpoint *e) { fi_cq_read(e->cq, NULL, 0); }

static inline int mofi_trywait(struct mofi_endpoint *e) {
	struct fid *cq = &e->cq->fid;
	return fi_trywait(e->fabric, &cq, 1);
}

static inline int mofi_register(struct mofi_endpoint *e, struct mofi_context *context,
				uintptr_t buf, size_t len, uint64_t access) {
	return fi_mr_reg(e->domain, (void *)buf, len, access, 0, context->id + 1, 0, &context->region, NULL);
}
