package session

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"slices"

	"go.uber.org/zap"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/topology"
	"github.com/methane/methane/internal/tune"
	"github.com/methane/methane/shmmod"
)

// A rank that may use one core cannot tell by itself whether the others have cores of their own.
// Nor can its launcher, since a wrapper or the program may bind it. So the first rank of each host
// finds out for all, in a few requests for each rank however many there are. It also makes their pool.
//
//	each puts its allowance | barrier | the first gets those, and puts the hostPlan | barrier | each gets that

const allowanceKey, planKey = "allowance", "plan"

// A hostPlan is what the ranks on one host share.
type hostPlan struct {
	topology.Division
	Pool *shmmod.PoolAddress `json:",omitempty"`
}

// A host is one rank's part in making the plan.
type host struct {
	job      pmi.Job
	cfg      *ch4.Config // which gets the results
	allowed  topology.Allowance
	poolFile *os.File // the first rank's, to be kept until another barrier has passed
}

// place returns the rank's place on its host. One that knows of no others goes by itself.
func (h *host) place() int { return max(slices.Index(h.job.LocalRanks(), h.job.Rank()), 0) }

func (h *host) publish() error {
	if h.place() == 0 {
		return nil
	}
	return putValue(h.job, allowanceKey, h.allowed)
}

// agree is collective, and follows publish and a barrier. It returns the rank's share of the cores.
func (h *host) agree(ctx context.Context) (share int, err error) {
	var plan hostPlan
	me := h.place()
	if me == 0 {
		plan, err = h.makePlan()
	}
	if err == nil && h.job.Size() > 1 {
		err = h.job.Barrier(ctx)
	}
	if err == nil && me > 0 {
		plan, err = h.getPlan()
	}
	if err != nil {
		return 0, err
	}
	h.cfg.Cores, h.cfg.CPUs = plan.Cores, h.allowed.CPUs
	return plan.Shares[me], nil
}

func (h *host) makePlan() (plan hostPlan, err error) {
	local := h.job.LocalRanks()
	all := make([]topology.Allowance, max(len(local), 1))
	all[0] = h.allowed
	for i := 1; i < len(local); i++ {
		if err := getValue(h.job, local[i], allowanceKey, &all[i]); err != nil {
			return plan, err
		}
	}
	plan.Division = topology.Divide(all)
	if len(all) == 1 {
		return plan, nil
	}
	if h.cfg.SharedMemory && tune.PoolBytes > 0 {
		if h.cfg.Pool, h.poolFile, err = shmmod.NewPool(len(all) * tune.PoolBytes); h.gotPool(err) {
			plan.Pool = &h.cfg.Pool.PoolAddress
		}
	}
	return plan, putValue(h.job, planKey, plan)
}

func (h *host) getPlan() (plan hostPlan, err error) {
	local := h.job.LocalRanks()
	if err := getValue(h.job, local[0], planKey, &plan); err != nil {
		return plan, err
	}
	if len(plan.Shares) != len(local) {
		return plan, fmt.Errorf("the launcher has told this rank of %d on its host, and rank %d of %d",
			len(local), local[0], len(plan.Shares))
	}
	if h.cfg.SharedMemory && plan.Pool != nil {
		h.cfg.Pool, err = shmmod.OpenPool(*plan.Pool)
		h.gotPool(err)
	}
	return plan, nil
}

// gotPool logs a failure, which only makes shared collective buffers slower to get.
func (h *host) gotPool(err error) bool {
	if err != nil {
		h.cfg.Logger.Debug("going on without the host's pool of shared memory", zap.Error(err))
	}
	return err == nil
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
