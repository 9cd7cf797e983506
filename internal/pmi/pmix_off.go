//go:build !cgo

package pmi

func newPMIx() (link, error) { return nil, noPMIx("build with cgo") }
