// Package netmodtest is the conformance suite that every transport passes.
//
// The suite plays the device: it swaps addresses and keys itself, and
// polls every transport from one goroutine.
package netmodtest

import (
	"net/netip"
	"path"
	"reflect"
	"runtime"
	"strings"
	"testing"

	"github.com/methane/methane/netmod"
)

// An OpenFunc opens a transport, or ends the test.
type OpenFunc = func(*testing.T) netmod.Transport

// Opener returns a function that opens the driver's transports on loopback. An RDMA
// provider, if the environment names one, uses its own device.
func Opener(driver netmod.Driver) OpenFunc {
	return func(t *testing.T) netmod.Transport {
		t.Helper()
		transport, err := driver.Open(netmod.Config{Addr: netip.MustParseAddr("127.0.0.1"), Peers: 4})
		must(t, err)
		return transport
	}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Run checks the transports that open returns, all of which must reach each
// other. The suite closes them. Most checks share three transports, so each also
// shows that the ones before it left those in working order.
func Run(t *testing.T, open OpenFunc) { run(t, open, checks) }

// A check is a subtest, which has the name of its function with a capital letter.
type check func(*bed)

func (c check) name() string {
	name := path.Ext(runtime.FuncForPC(reflect.ValueOf(c).Pointer()).Name())[1:]
	return strings.ToUpper(name[:1]) + name[1:]
}

var checks = []check{
	packetsArriveWholeAndInOrder,
	lonePacketNeedsNoPollOfItsSender,
	heldPacketGoesAtTheNextPoll,
	floodIsRefusedAndThenDelivered,
	sinkMayReplyAndInterrupt,
	linksKeepTheirPacketsApart,
	armedDescriptorTellsOfPackets,
	sleepersFinishFloodsAndTransfers,
	transfersFillExactlyTheirBuffers,
	manyTransfersCrossAtOnce,
	refusedTransferStops,
	stoppedTransfersEndOnBothSides,
	closeEndsTransfersWithoutThePeer,
	sinkMayCloseItsLink,
	newLinkHearsNothingOfTheOld,
	vanishedPeerDisturbsNoOther,
	garbledAddressIsAnError,
}

func run(t *testing.T, open OpenFunc, checks []check) {
	shared := []*node{newNode(t, open), newNode(t, open), newNode(t, open)}
	for _, check := range checks {
		t.Run(check.name(), func(t *testing.T) {
			b := &bed{T: t, open: open, nodes: shared, ends: make(map[*end]bool)}
			b.a, b.b, b.c = shared[0], shared[1], shared[2]
			defer func() {
				for e := range b.ends {
					e.close()
				}
			}()
			check(b)
		})
	}
}
