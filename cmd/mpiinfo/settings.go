package main

import (
	"os"
	"strconv"
)

// A setting is an environment variable that is meant for users.
type setting struct{ name, unset, meaning string }

var settings = []setting{
	{"METHANE_NETMOD", "chosen", "network module: ofi, ucx or tcp"},
	{"METHANE_IFACE", "any", "interface for traffic between hosts"},
	{"METHANE_SHM", "1", "0 sends traffic within a host through the network module"},
	{"METHANE_CHECK", "0", "1 checks collective arguments across ranks, and send buffers in flight"},
	{"METHANE_LOG", "warn", "least level that is logged: debug, info, warn or error"},
	{"METHANE_NAMES", "this host only", "shared folder for published names"},
	{"METHANE_SSH", "ssh", "command with which mpiexec reaches other hosts"},
	{"METHANE_AGENT", "as here", "path of mpiexec on other hosts"},
	{"MPIEXEC_TIMEOUT", "none", "time after which mpiexec kills the job"},
	{"METHANE_CC", "cc", "compiler that mpicc runs"},
	{"METHANE_CXX", "c++", "compiler that mpicxx runs"},
	{"FI_PROVIDER", "best", "libfabric provider; setting it chooses ofi"},
	{"FI_TCP_IFACE", "as above", "interface for libfabric's tcp provider"},
	{"FI_MR_CACHE_MONITOR", "disabled", "userfaultfd or kdreg2 lets libfabric cache registrations"},
	{"UCX_TLS", "all", "UCX transports; setting it chooses ucx"},
	{"UCX_NET_DEVICES", "as above, and RDMA", "devices for UCX"},
}

func (s setting) value() string {
	if value := os.Getenv(s.name); value != "" {
		return strconv.Quote(value)
	}
	return "(" + s.unset + ")"
}
