//go:build !linux

package pmi

func pipeHoldsData(int) bool { return false }
