package launch

import (
	"encoding/json"
	"strings"
	"time"

	"github.com/methane/methane/internal/explain"
	"github.com/methane/methane/internal/pmi"
)

// answerPatience is how long an inquiry goes on after the last answer that it got.
const answerPatience = 2 * time.Second

// An inquiry is one round of asking every rank what it is doing.
type inquiry struct {
	number  int
	answers chan explain.Rank
	over    chan struct{}
}

// Explain prints what every rank is doing. The jobs go on.
func (l *Launcher) Explain() { l.say(l.prefixed(l.inquire())) }

// Expire is like [Launcher.Kill], but also prints what every rank was doing.
func (l *Launcher) Expire(code int, why string) {
	l.Kill(code, why+"\n"+l.prefixed(l.inquire()))
}

func (l *Launcher) prefixed(lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(l.name + ": " + line + "\n")
	}
	return text.String()
}

func (l *Launcher) inquire() []string {
	l.inquiring.Lock()
	defer l.inquiring.Unlock()
	q := &inquiry{number: 1, answers: make(chan explain.Rank), over: make(chan struct{})}
	defer close(q.over)
	if last := l.inquiry.Load(); last != nil {
		q.number += last.number
	}
	l.inquiry.Store(q)

	var ranks []explain.Rank
	for _, j := range l.liveJobs() {
		ranks = append(ranks, j.ask(q.number)...)
	}
	awaited := map[explain.ID]*explain.Rank{}
	for i, r := range ranks {
		if r.Absence == explain.Silent {
			awaited[r.ID] = &ranks[i]
		}
	}
	for len(awaited) > 0 {
		select {
		case answer := <-q.answers:
			if r := awaited[answer.ID]; r != nil {
				*r = answer
				delete(awaited, answer.ID)
			}
		case <-time.After(answerPatience):
			clear(awaited)
		}
	}
	return explain.Describe(ranks)
}

// ask sends a question to the ranks that take one, and returns those as silent so far.
func (j *job) ask(number int) (ranks []explain.Rank) {
	j.mu.Lock()
	started := j.crews != nil
	j.mu.Unlock()
	if !started {
		return nil
	}
	for rank := range j.seats {
		r := explain.Rank{ID: j.id(rank)}
		switch p := j.server.Presence(rank); {
		case p.Exited:
			r.Absence = explain.Exited
		case p.Joined && p.PID != 0:
			r.Absence = explain.Silent
			go j.Reply(rank, pmi.Question{Number: number, PID: p.PID}.String()) // which may block
		case p.Joined:
			r.Absence = explain.Foreign
		case p.Finalized:
			r.Absence = explain.Finalized
		default:
			r.Absence = explain.Unjoined
		}
		ranks = append(ranks, r)
	}
	return ranks
}

func (j *job) id(rank int) explain.ID { return explain.ID{Job: j.number, Rank: rank} }

// heard takes what a rank says about itself.
func (j *job) heard(rank int, report pmi.Report) error {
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
	if q := l.inquiry.Load(); q != nil && q.number == report.Question {
		select {
		case q.answers <- answer:
		case <-q.over:
		}
	}
	return nil
}
