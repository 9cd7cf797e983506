// Most of libfabric is inline functions and macros, and the rest is found at run time. Go reaches
// both through this file. Buffers pass as integers: their owner has pinned them.

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

// The versions are those that go with the interface of 1.17, which later libraries keep.
#define MOFI_FUNCTIONS(F) \
	F(fi_getinfo, "@FABRIC_1.3") \
	F(fi_dupinfo, "@FABRIC_1.3") \
	F(fi_freeinfo, "@FABRIC_1.3") \
	F(fi_fabric, "@FABRIC_1.1") \
	F(fi_strerror, "") \
	F(fi_version, "")
#define MOFI_NAME(name, version) #name version " "
#define MOFI_NAMES MOFI_FUNCTIONS(MOFI_NAME)

#if __has_include(<rdma/fabric.h>)
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_tagged.h>
#define MOFI_HEADERS 1
#define MOFI_FIELD(name, version) __typeof__(name) *name;
#define BODY(...) __VA_ARGS__
#else
// Without libfabric's headers the package must still compile. So the functions below lose their
// bodies, and what Go reads is declared here. None of it is ever used, since load fails first.
#define MOFI_HEADERS 0
#define MOFI_FIELD(name, version) void *name;
#define BODY(...) { abort(); }
enum { FI_EAGAIN = 1, FI_EINVAL, FI_ADDR_STR, FI_SOCKADDR_IN, FI_SOCKADDR_IN6 };
struct fi_context2 { int unused; };
struct fi_cq_msg_entry { void *op_context; size_t len; };
struct fi_info {
	struct fi_info *next;
	void *src_addr;
	size_t addr_format, src_addrlen;
	struct { char *name, *prov_name; } *domain_attr, *fabric_attr;
	struct { size_t max_msg_size, mem_tag_format; } *ep_attr;
};
#endif

extern struct mofi_library { MOFI_FUNCTIONS(MOFI_FIELD) } mofi;

static inline uint32_t mofi_version(void) BODY({ return mofi.fi_version(); })
static inline const char *mofi_strerror(int code) BODY({ return mofi.fi_strerror(code); })
static inline struct fi_info *mofi_dupinfo(struct fi_info *info) BODY({ return mofi.fi_dupinfo(info); })
static inline void mofi_freeinfo(struct fi_info *info) BODY({ mofi.fi_freeinfo(info); })

// Lists the names of all providers.
static inline void mofi_list(struct fi_info **list) BODY({
	mofi.fi_getinfo(FI_VERSION(1, 17), NULL, NULL, FI_PROV_ATTR_ONLY, NULL, list);
})

// Lists the providers that have what we need, and whose demands we can meet. Unless they are null,
// provider and address ask for that provider on that local address.
static inline void mofi_find(const char *provider, const char *address, struct fi_info **list) BODY({
	struct fi_info *hints = mofi.fi_dupinfo(NULL);
	hints->caps = FI_TAGGED | FI_REMOTE_COMM;
	hints->mode = FI_CONTEXT | FI_CONTEXT2;
	hints->ep_attr->type = FI_EP_RDM;
	hints->fabric_attr->prov_name = provider ? strdup(provider) : NULL; // freed with the hints
	struct fi_domain_attr *domain = hints->domain_attr;
	domain->threading = FI_THREAD_DOMAIN;
	domain->data_progress = FI_PROGRESS_MANUAL;
	domain->resource_mgmt = FI_RM_ENABLED;
	domain->mr_mode = FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	mofi.fi_getinfo(FI_VERSION(1, 17), address, NULL, address ? FI_SOURCE : 0, hints, list);
	mofi.fi_freeinfo(hints);
})

// The provider owns the first part of a context while its operation is posted.
struct mofi_context {
	struct fi_context2 provider;
	long id;
	struct fid_mr *region;
};

enum {
	MOFI_BATCH = 32,
	MOFI_PADDING = 64,
	MOFI_ADDRESS = 1024, // far longer than any provider's
};

struct mofi_endpoint {
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_ep *ep;
	ssize_t result; // of the last call: cgo's way of returning one costs a call more
	int error; // of the operation in done, or 0
	int fd; // to sleep on, or -1
	_Bool registers, binds_regions; // what the provider demands for buffers
	struct fi_cq_msg_entry done[MOFI_BATCH];
	char padding[MOFI_PADDING]; // zeros, sent and received
	char address[MOFI_ADDRESS];
	size_t address_size;
};

// A function that uses TRY returns the name of the call that failed, or null.
#define TRY(call, ...) if ((e->result = call(__VA_ARGS__)) < 0) return #call

static inline const char *mofi_open(struct mofi_endpoint *e, struct fi_info *info,
				    size_t peers, _Bool on_sockets) BODY({
	e->registers = info->domain_attr->mr_mode & FI_MR_LOCAL;
	e->binds_regions = info->domain_attr->mr_mode & FI_MR_ENDPOINT;
	__auto_type fi_fabric = mofi.fi_fabric;
	TRY(fi_fabric, info->fabric_attr, &e->fabric, NULL);
	TRY(fi_domain, e->fabric, info, &e->domain, NULL);
	struct fi_av_attr av = {.type = info->domain_attr->av_type, .count = peers};
	TRY(fi_av_open, e->domain, &av, &e->av, NULL);

	struct fi_cq_attr cq = {.format = FI_CQ_FORMAT_MSG, .wait_obj = FI_WAIT_FD};
	// A queue in hardware cannot grow, so it has room for all that may be posted.
	if (!on_sockets)
		cq.size = info->tx_attr->size + info->rx_attr->size;
	_Bool has_fd = fi_cq_open(e->domain, &cq, &e->cq, NULL) == 0;
	if (!has_fd) { // as on efa
		cq.wait_obj = FI_WAIT_NONE;
		TRY(fi_cq_open, e->domain, &cq, &e->cq, NULL);
	}

	TRY(fi_endpoint, e->domain, info, &e->ep, NULL);
	TRY(fi_ep_bind, e->ep, &e->av->fid, 0);
	TRY(fi_ep_bind, e->ep, &e->cq->fid, FI_TRANSMIT | FI_RECV);
	TRY(fi_enable, e->ep);
	e->address_size = MOFI_ADDRESS;
	TRY(fi_getname, &e->ep->fid, e->address, &e->address_size);
	e->fd = -1;
	if (has_fd)
		fi_control(&e->cq->fid, FI_GETWAIT, &e->fd);
	return NULL;
})

// Every object begins with its fid.
static inline int mofi_close(void *object) BODY({ return object ? fi_close(object) : 0; })

static inline int mofi_insert(struct mofi_endpoint *e, void *address, uint64_t *peer) BODY({
	return fi_av_insert(e->av, address, 1, peer, 0, NULL);
})

// If this fails, the entry merely stays.
static inline void mofi_remove(struct mofi_endpoint *e, uint64_t peer) BODY({
	fi_av_remove(e->av, &peer, 1, 0);
})

static inline const char *mofi_register(struct mofi_endpoint *e, struct mofi_context *context,
					_Bool recv, uintptr_t buf, size_t len) BODY({
	uint64_t access = recv ? FI_SEND | FI_RECV : FI_SEND;
	struct fid_mr *region;
	TRY(fi_mr_reg, e->domain, (void *)buf, len, access, 0, context->id + 1, 0, &region, NULL);
	context->region = region;
	if (e->binds_regions) {
		TRY(fi_mr_bind, region, &e->ep->fid, 0);
		TRY(fi_mr_enable, region);
	}
	return NULL;
})

static inline void mofi_post(uintptr_t endpoint, uintptr_t operation, _Bool recv,
			     size_t padding, uintptr_t buf, size_t len, uint64_t peer, uint64_t tag) BODY({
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
})

// The completion tells how the receive ended.
static inline void mofi_cancel(struct mofi_endpoint *e, struct mofi_context *context) BODY({
	fi_cancel(&e->ep->fid, context);
})

// Fills done with operations that have succeeded, or with one that has failed. The result is their number.
static inline void mofi_read(uintptr_t endpoint) BODY({
	struct mofi_endpoint *e = (void *)endpoint;
	e->error = 0;
	e->result = fi_cq_read(e->cq, e->done, MOFI_BATCH);
	if (e->result != -FI_EAVAIL)
		return;
	struct fi_cq_err_entry failure = {0};
	// A failure without a context concerns no operation of ours.
	e->result = fi_cq_readerr(e->cq, &failure, 0) > 0 && failure.op_context;
	e->done[0].op_context = failure.op_context;
	e->error = failure.err ? abs(failure.err) : FI_EOTHER;
})

// Makes progress, and leaves the completions in the queue.
static inline void mofi_progress(struct mofi_endpoint *e) BODY({ fi_cq_read(e->cq, NULL, 0); })

static inline int mofi_trywait(struct mofi_endpoint *e) BODY({
	struct fid *cq = &e->cq->fid;
	return fi_trywait(e->fabric, &cq, 1);
})
