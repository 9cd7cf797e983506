//go:build !pmix || !cgo

package pmi

import "errors"

func newPMIx() (link, error) {
	return nil, errors.New("pmi: the launcher speaks PMIx, which this build lacks: " +
		"run srun --mpi=pmi2 or Methane's mpiexec, or build with cgo and -tags pmix")
}
