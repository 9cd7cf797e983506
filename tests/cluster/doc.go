// Package cluster tests Methane on several hosts, which are network namespaces
// with real ssh servers, under its own mpiexec, Hydra, Open MPI and Slurm.
//
// The tests need root, and what the script install installs:
//
//	tests/cluster/install
//	go test -tags cluster ./tests/cluster
//
// METHANE_HYDRA and METHANE_OPENMPI name those launchers, if they are not on
// PATH as mpiexec.hydra and mpiexec.openmpi.
package cluster
