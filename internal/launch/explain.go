package launch

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/methane/methane/internal/explain"
	"github.com/methane/methane/internal/pmi"
	"github.com/methane/methane/internal/tune"
)

// recheckEvery is how often a query that gets no answers looks for ranks that have left instead.
const recheckEvery = 100 * time.Millisecond

// A query is one round of asking every rank what it is doing.
type query struct {
	number  int
	answers chan explain.Rank
	over    chan struct{}
}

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

// describeRanks runs a query, and returns the lines to print. The caller holds l.querying.
func (l *Launcher) describeRanks() string {
	q := &query{number: 1, answers: make(chan explain.Rank), over: make(chan struct{})}
	defer close(q.over)
	if last := l.query.Load(); last != nil {
		q.number += last.number
	}
	l.query.Store(q)

	var ranks []explain.Rank
	awaited := map[explain.ID]*job{}
	for _, j := range l.liveJobs() {
		for rank := range j.size() {
			if p := j.server.Presence(rank); absence(p) != explain.Silent {
				ranks = append(ranks, explain.Rank{ID: j.id(rank), Absence: absence(p)})
			} else {
				awaited[j.id(rank)] = j
				go j.SendPMI(rank, pmi.Question{Number: q.number, PID: p.PID}.String()) // which may block
			}
		}
	}
	var text strings.Builder
	for _, line := range explain.Describe(append(ranks, q.collect(awaited)...)) {
		text.WriteString(l.message(line) + "\n")
	}
	return text.String()
}

// collect returns an answer, or the reason for its absence, for each awaited rank.
func (q *query) collect(awaited map[explain.ID]*job) (ranks []explain.Rank) {
	for lastAnswer := time.Now(); len(awaited) > 0; {
		select {
		case answer := <-q.answers:
			if awaited[answer.ID] != nil {
				delete(awaited, answer.ID)
				ranks, lastAnswer = append(ranks, answer), time.Now()
			}
		case <-time.After(recheckEvery):
			late := time.Since(lastAnswer) >= tune.InquiryTimeout
			for id, j := range awaited {
				if why := absence(j.server.Presence(id.Rank)); late || why != explain.Silent {
					delete(awaited, id)
					ranks = append(ranks, explain.Rank{ID: id, Absence: why})
				}
			}
		}
	}
	return ranks
}

// absence returns why a rank in this state gives no answer. It is [explain.Silent] if the rank could.
func absence(p pmi.Presence) explain.Absence {
	switch {
	case p.Exited:
		return explain.Exited
	case p.Joined && p.PID != 0:
		return explain.Silent
	case p.Joined:
		return explain.Foreign
	case p.Finalized:
		return explain.Finalized
	}
	return explain.Unjoined
}

// size returns the number of ranks, or 0 until they are being started.
func (j *job) size() int {
	if j.startedAgents() == nil {
		return 0
	}
	return len(j.placements)
}

func (j *job) id(rank int) explain.ID { return explain.ID{Job: j.number, Rank: rank} }

// handleReport takes what a rank says about itself.
func (j *job) handleReport(rank int, report pmi.Report) error {
	l := j.launcher
	if report.Topic == pmi.Records {
		return l.options.Collector.Add(j.id(rank), report.Data)
	}
	answer := explain.Rank{ID: j.id(rank)}
	if report.Topic == pmi.Stopped {
		answer.Absence = explain.Stopped
	} else if err := json.Unmarshal([]byte(report.Data), &answer.State); err != nil {
		return err
	}
	if q := l.query.Load(); q != nil && q.number == report.Question {
		select {
		case q.answers <- answer:
		case <-q.over:
		}
	}
	return nil
}
