package pmi

import "errors"

// noPMIx is the error of a build that cannot speak PMIx.
func noPMIx(remedy string) error {
	return errors.New("pmi: the launcher speaks PMIx, which this build lacks: run srun --mpi=pmi2 or Methane's mpiexec, or " + remedy)
}
