package dynamic_test

import (
	"context"
	"encoding/json"
	"fmt"
	"net/netip"
	"strings"
	"testing"

	"github.com/methane/methane/core/dynamic"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
)

// babble calls a port with its secret, and has its say in each round. In what it says,
// CARD is a sound card, and JOB is the server's job as the first round has shown it.
func babble(ctx context.Context, port mpi.Port, rounds []string, job *json.RawMessage) error {
	conn, err := control.Target{Secret: dynamic.SocketOf(string(port)), Locate: func() ([]netip.AddrPort, error) { return nil, nil }}.Dial(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, conn.Close)()
	for _, say := range rounds {
		say = strings.NewReplacer("CARD", `{"Name":{"Job":[9]},"JobSize":1}`, "JOB", string(*job)).Replace(say)
		var theirs []struct{ Name struct{ Job json.RawMessage } }
		if err = conn.Send(json.RawMessage(say)); err == nil {
			err = conn.Read(&theirs)
		}
		if err != nil {
			break
		}
		if theirs[0].Name.Job != nil {
			*job = theirs[0].Name.Job
		}
	}
	if err == nil {
		err = conn.Read(new(any))
	}
	if !control.HungUp(err) {
		return fmt.Errorf("%.80q got no hang-up, but %w", rounds, err)
	}
	return ctx.Err()
}

func TestAClientThatTalksNonsenseIsPassedOver(t *testing.T) {
	t.Setenv("METHANE_IFACE", "lo")
	const id = `[{"Context":4294967296}]`
	twice := func(cards string, last ...string) []string { return append([]string{cards, cards}, last...) }
	deep := strings.Repeat("[", 9998) + strings.Repeat("]", 9998)
	babblers := [][]string{
		{`7`}, {`[]`}, {`[null]`}, {`["text"]`}, {`[{"Name":{"Rank":-1},"JobSize":1}]`}, {`[{"JobSize":1e9}]`},
		{`[{"JobSize":1,"Addrs":["nowhere"]}]`},
		{`[{"Name":{"Job":[8]},"JobSize":16000000},{"Name":{"Job":[9]},"JobSize":16000000}]`},
		{`[{"JobSize":1,"Deep":` + deep + `}]`, `{}`},
		{`[CARD]`, `[7]`},
		twice(`[CARD]`, `["text"]`),
		twice(`[CARD]`, `[{},{}]`),
		twice(`[CARD]`, `[{"Refusal":"no"}]`),
		twice(`[CARD,{"Name":{"Job":[9]},"JobSize":2}]`, `[{},{}]`),
		twice(`[{"Name":{"Job":JOB},"JobSize":3}]`, id),
	}
	ctx, server, client := testkit.Context(t), testkit.Job(t, 3, nil), testkit.Job(t, 1, nil)
	ports, before := make(chan mpi.Port, len(server)), testkit.Held()
	testkit.Each(t, append(client, server...), func(i int, c *mpi.Comm) (err error) {
		var inter *mpi.Comm
		if i == 0 {
			port, job := <-ports, json.RawMessage("[]")
			for _, rounds := range babblers {
				if err := babble(ctx, port, rounds, &job); err != nil {
					return err
				}
			}
			inter, err = c.Connect(ctx, 0, port)
		} else {
			var l *mpi.Listener
			if l, err = c.Listen(ctx, 1); err != nil {
				ports <- ""
				return err
			}
			defer l.Close()
			ports <- l.Port()
			inter, err = l.Accept(ctx)
		}
		if err == nil {
			err = inter.Barrier(ctx)
		}
		if err == nil {
			err = inter.Disconnect(ctx)
		}
		if err == nil {
			err = c.Barrier(ctx)
		}
		return err
	})
	if !testkit.Eventually(func() bool { return testkit.Held().Tables == before.Tables && testkit.Held().Comms == before.Comms }) {
		t.Errorf("held %+v, and before %+v", testkit.Held(), before)
	}
}
