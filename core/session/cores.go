package session

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/topology"
)

// A rank that may use one core cannot tell by itself whether the others have cores of their own.
// Nor can its launcher, since a wrapper or the program may bind it. So the ranks of a host compare:
//
//	each puts its allowance | barrier | the first gets them all, and puts their division | barrier | each gets that
//
// That is a few requests for each rank, however many there are.

const allowanceKey, divisionKey = "allowance", "division"

func publishAllowance(job pmi.Job, mine topology.Allowance) error {
	if slices.Index(job.LocalRanks(), job.Rank()) <= 0 {
		return nil
	}
	return putValue(job, allowanceKey, mine)
}

// divideCores is collective, and follows publishAllowance and a barrier. It returns the cores that the
// job has on this host, and this rank's share of them.
func divideCores(ctx context.Context, job pmi.Job, mine topology.Allowance) (cores, share int, err error) {
	local := job.LocalRanks()
	me := max(slices.Index(local, job.Rank()), 0) // a rank that knows of no others goes by itself
	var division topology.Division
	if me == 0 {
		division, err = divideForHost(job, mine)
	}
	if err == nil && job.Size() > 1 {
		err = job.Barrier(ctx)
	}
	if err == nil && me > 0 {
		err = getValue(job, local[0], divisionKey, &division)
	}
	if err != nil {
		return 0, 0, err
	}
	if me >= len(division.Shares) {
		return 0, 0, fmt.Errorf("the launcher has told rank %d of fewer ranks on its host than rank %d", local[0], job.Rank())
	}
	return division.Cores, division.Shares[me], nil
}

func divideForHost(job pmi.Job, mine topology.Allowance) (division topology.Division, _ error) {
	local := job.LocalRanks()
	all := make([]topology.Allowance, max(len(local), 1))
	all[0] = mine
	for i := 1; i < len(local); i++ {
		if err := getValue(job, local[i], allowanceKey, &all[i]); err != nil {
			return division, err
		}
	}
	division = topology.Divide(all)
	if len(all) == 1 {
		return division, nil
	}
	return division, putValue(job, divisionKey, division)
}

func putValue(job pmi.Job, key string, value any) error {
	text, _ := json.Marshal(value) // the session's values all have a text
	return job.Put(key, string(text))
}

func getValue(job pmi.Job, rank int, key string, value any) error {
	text, err := job.Get(rank, key)
	if err != nil {
		return err
	}
	if err := json.Unmarshal([]byte(text), value); err != nil {
		return fmt.Errorf("the %s of rank %d: %w", key, rank, err)
	}
	return nil
}
