package launch

import (
	"context"
	"strings"
	"time"

	"github.com/methane/methane/internal/explain"
	"github.com/methane/methane/internal/tune"
)

// Explain prints what every rank is doing, unless that is being found out already. The
// jobs go on.
func (l *Launcher) Explain() {
	if !l.querying.TryLock() {
		return
	}
	text := l.describeRanks()
	l.querying.Unlock()
	if text != "" {
		l.say(text)
	}
}

// Expire is like [Launcher.Kill], but also prints what every rank was doing.
func (l *Launcher) Expire(code int, why string) {
	l.querying.Lock()
	defer l.querying.Unlock()
	l.Kill(code, why+"\n"+l.describeRanks())
}

// describeRanks asks every rank what it is doing, and returns the lines to print. It gives up on
// the rest when no answer has come for [tune.InquiryTimeout].
func (l *Launcher) describeRanks() string {
	ctx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	answers, asked := make(chan explain.Rank), 0
	for _, j := range l.liveJobs() {
		if j.startedAgents() == nil {
			continue
		}
		asked += len(j.hosts)
		for rank := range j.hosts {
			go func() {
				state, absence := j.server.Inspect(ctx, rank)
				answers <- explain.Rank{ID: j.id(rank), Absence: absence, State: state}
			}()
		}
	}
	ranks := make([]explain.Rank, asked)
	for i := range ranks {
		silence := time.AfterFunc(tune.InquiryTimeout, giveUp)
		ranks[i] = <-answers
		silence.Stop()
	}
	var text strings.Builder
	for _, line := range explain.Describe(ranks) {
		text.WriteString(l.message(line) + "\n")
	}
	return text.String()
}
