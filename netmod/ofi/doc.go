// Package ofi is the network module on libfabric, version 1.17 or later. It is
// built whenever cgo is on, unless the noofi tag is given, and loads the library
// on first use.
//
// It asks of a provider only a reliable endpoint with tagged messages. Frames and
// transfers are both such messages, so the provider chooses how large ones travel:
// on RDMA hardware, straight between the two users' buffers.
package ofi
