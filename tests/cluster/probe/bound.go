//go:build cluster

package main

import (
	"context"
	"fmt"
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/topology"
)

// bound binds one of two tasks on a host to its half of the cores, since the bed's Slurm binds
// nothing. It prints whether the host counts as crowded, and which process is its launcher.
func bound(ctx context.Context) error {
	var allowed unix.CPUSet
	place, _ := strconv.Atoi(os.Getenv("SLURM_LOCALID"))
	if err := unix.SchedGetaffinity(0, &allowed); err != nil {
		return err
	}
	half := topology.Partition(&allowed, place, 2)
	if err := unix.SchedSetaffinity(os.Getpid(), &half); err != nil {
		return err
	}
	s, err := session.Open(ctx, session.Config{})
	if err != nil {
		return err
	}
	launcher, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pmi.LauncherPID(s.Job)))
	fmt.Printf("crowded %t under %s", s.Device.Crowded(), launcher)
	return s.Close(ctx)
}
