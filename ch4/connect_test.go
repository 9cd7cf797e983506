package ch4

import (
	"encoding/json"
	"errors"
	"fmt"
	"testing"

	"github.com/methane/methane/av"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/shmmod"
)

// hello is the part of the handshake's first message that the test reads.
type hello struct {
	Name    av.Name
	Address []byte
	Refusal int
}

// FuzzHello calls a rank with the secret, a sound offer's files, and any hello and notices.
func FuzzHello(f *testing.F) {
	name, _ := json.Marshal(av.Name{Job: av.JobID{1}, Rank: liar})
	sound := fmt.Sprintf(`{"Name":%s,"Transport":"shm"}`, name)
	for _, notice := range []string{`{}`, `[]`, `{"Ack":true}`, `{"Goodbye":{"Sent":99}}`, `{"File":{"Context":4294967296,"Tag":-1}}`} {
		f.Add(sound, notice)
	}
	for _, hello := range []string{
		`null`, `7`, `{"Name":{"Job":[1],"Rank":-1}}`, `{"Name":{"Job":[1],"Rank":3}}`, `{"Name":{"Job":[1]}}`,
		`{"Name":{"Job":[1],"Rank":1},"Transport":"tcp"}`, `{"Name":{"Job":[1],"Rank":1},"Transport":"shm","Address":"AAAA"}`,
	} {
		f.Add(hello, `{}`)
	}
	f.Fuzz(func(t *testing.T, greeting, later string) {
		var claimed hello
		_ = json.Unmarshal([]byte(greeting), &claimed)
		if claimed.Name.Rank == bystander || !json.Valid([]byte(greeting)) || !json.Valid([]byte(later)) {
			return // whoever has the job's secret can pose as any of its ranks
		}
		job := openJob(t)
		d := job[victim]
		transport, err := shmmod.Open(nil)
		noError(t, err)
		defer transport.Close()
		_, offer, err := transport.NewLink(nil)
		noError(t, err)
		defer control.CloseFiles(offer.Files)
		said := json.RawMessage(greeting)
		if fields := map[string]any{}; claimed.Address == nil && json.Unmarshal(said, &fields) == nil && fields != nil {
			fields["Address"] = offer.Data
			said, _ = json.Marshal(fields)
		}

		ctx := deadline(t)
		conn, err := control.Target{Secret: d.cfg.Secret.For(victim), Locate: nowhere}.Dial(ctx)
		noError(t, err)
		noError(t, conn.Send(said, offer.Files...))
		var reply hello
		if err = conn.Read(&reply); greeting == sound && (err != nil || reply.Refusal != 0) {
			t.Errorf("a sound hello got %+v, %v", reply, err)
		}
		if err := errors.Join(conn.Send(struct{}{}), conn.Send(json.RawMessage(later), offer.Files[0])); !control.HungUp(err) {
			noError(t, err)
		}
		exchange(t, job[bystander], d)
		conn.Close()
		exchange(t, d, job[bystander])
	})
}
