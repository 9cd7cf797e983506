// Package ucx is the network module on UCX's UCP layer, version 1.13 or later. It
// is built whenever cgo is on, and loads the library on first use.
//
// Frames and transfers are both tagged messages. Frames go eagerly, and transfers
// by UCX's rendezvous: on RDMA hardware, straight between the two users' buffers.
package ucx
