package abi

import "testing"

// In each layout, every rank is both an origin and a target of the other language.

func TestGoAndCRanksShareWindows(t *testing.T) { passMixed(t, "mixed_windows", "gc", "cgc") }

func TestGoAndCRanksShareFiles(t *testing.T) { passMixed(t, "mixed_files", "gcg", "cg") }
