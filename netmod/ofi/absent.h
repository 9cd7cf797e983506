// Where libfabric's headers are not installed, this declares the names that the package
// uses, so that it compiles. The layouts and values mean nothing: load fails first.

#include <stdint.h>
#include <sys/types.h>
#include <sys/uio.h>

enum {
	FI_EAGAIN = 1, FI_EAVAIL, FI_EINVAL, FI_ADDR_STR, FI_SOCKADDR_IN, FI_SOCKADDR_IN6, FI_CONTEXT, FI_CONTEXT2,
	FI_CQ_FORMAT_MSG, FI_EP_RDM, FI_GETWAIT, FI_MR_ALLOCATED, FI_MR_ENDPOINT, FI_MR_LOCAL, FI_MR_PROV_KEY,
	FI_MR_VIRT_ADDR, FI_PROGRESS_MANUAL, FI_PROV_ATTR_ONLY, FI_RECV, FI_REMOTE_COMM, FI_RM_ENABLED, FI_SEND,
	FI_SOURCE, FI_TAGGED, FI_THREAD_DOMAIN, FI_TRANSMIT, FI_WAIT_FD, FI_WAIT_NONE,
};

typedef uint64_t fi_addr_t;

struct fid { int unused; };
struct fid_av { struct fid fid; };
struct fid_cq { struct fid fid; };
struct fid_ep { struct fid fid; };
struct fid_mr { struct fid fid; };
struct fid_domain { struct fid fid; };
struct fid_fabric { struct fid fid; };
struct fi_context2 { int unused; };
struct fi_av_attr { int type; size_t count; };
struct fi_cq_attr { int format, wait_obj; size_t size; };
struct fi_cq_msg_entry { void *op_context; size_t len; };
struct fi_cq_err_entry { void *op_context; int err; };
struct fi_domain_attr { char *name; int av_type, data_progress, mr_mode, resource_mgmt, threading; };
struct fi_ep_attr { int type; uint64_t max_msg_size, mem_tag_format; };
struct fi_fabric_attr { char *prov_name; };
struct fi_tx_attr { size_t size; };
struct fi_info {
	struct fi_info *next;
	uint64_t caps, mode, addr_format, src_addrlen;
	void *src_addr;
	struct fi_tx_attr *tx_attr, *rx_attr;
	struct fi_ep_attr *ep_attr;
	struct fi_domain_attr *domain_attr;
	struct fi_fabric_attr *fabric_attr;
};

// The shim takes only the types of these.
int fi_getinfo(int, const char *, void *, uint64_t, struct fi_info *, struct fi_info **);
struct fi_info *fi_dupinfo(struct fi_info *);
void fi_freeinfo(struct fi_info *);
int fi_fabric(struct fi_fabric_attr *, struct fid_fabric **, void *);
const char *fi_strerror(int);
uint32_t fi_version(void);

// The shim calls these.
static inline int mofi_absent(void *first, ...) { abort(); }
#define FI_VERSION(major, minor) 0
#define FI_ADDR_UNSPEC 0
#define fi_cq_read mofi_absent
#define fi_mr_desc(region) region
#define fi_mr_reg mofi_absent
#define fi_trecv mofi_absent
#define fi_trecvv mofi_absent
#define fi_trywait mofi_absent
#define fi_tsend mofi_absent
#define fi_tsendv mofi_absent

// Go calls these.
#define ABSENT(call) static inline int call { abort(); }
ABSENT(fi_av_insert(struct fid_av *av, void *address, size_t n, fi_addr_t *handle, uint64_t flags, void *context))
ABSENT(fi_av_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **av, void *context))
ABSENT(fi_av_remove(struct fid_av *av, fi_addr_t *handle, size_t n, uint64_t flags))
ABSENT(fi_cancel(struct fid *fid, void *context))
ABSENT(fi_close(struct fid *fid))
ABSENT(fi_control(struct fid *fid, int command, void *argument))
ABSENT(fi_cq_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **cq, void *context))
ABSENT(fi_cq_readerr(struct fid_cq *cq, struct fi_cq_err_entry *entry, uint64_t flags))
ABSENT(fi_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain, void *context))
ABSENT(fi_enable(struct fid_ep *ep))
ABSENT(fi_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **ep, void *context))
ABSENT(fi_ep_bind(struct fid_ep *ep, struct fid *fid, uint64_t flags))
ABSENT(fi_getname(struct fid *fid, void *address, size_t *size))
ABSENT(fi_mr_bind(struct fid_mr *region, struct fid *fid, uint64_t flags))
ABSENT(fi_mr_enable(struct fid_mr *region))
