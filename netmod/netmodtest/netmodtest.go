// Package netmodtest is the conformance suite that every transport passes.
//
// The suite plays the device: it swaps addresses and keys itself, and
// polls every transport from one goroutine.
package netmodtest

import (
	"net/netip"
	"testing"

	"github.com/methane/methane/netmod"
)

// Opener returns a function that opens the driver's transports on loopback. An RDMA
// provider, if the environment names one, uses its own device.
func Opener(driver netmod.Driver) func(*testing.T) netmod.Transport {
	return func(t *testing.T) netmod.Transport {
		t.Helper()
		transport, err := driver.Open(netmod.Config{Addr: netip.MustParseAddr("127.0.0.1"), Peers: 4})
		if err != nil {
			t.Fatal(err)
		}
		return transport
	}
}

// Run checks the transports that open returns, all of which must reach each
// other. The suite closes them. Most checks share three transports, so each also
// shows that the ones before it left those in working order.
func Run(t *testing.T, open func(t *testing.T) netmod.Transport) { run(t, open, checks) }

type check struct {
	name string
	run  func(*bed)
}

var checks = []check{
	{"PacketsArriveWholeAndInOrder", packetsArriveWholeAndInOrder},
	{"LonePacketNeedsNoPollOfItsSender", lonePacketNeedsNoPollOfItsSender},
	{"HeldPacketGoesAtTheNextPoll", heldPacketGoesAtTheNextPoll},
	{"FloodIsRefusedAndThenDelivered", floodIsRefusedAndThenDelivered},
	{"SinkMayReplyAndInterrupt", sinkMayReplyAndInterrupt},
	{"LinksKeepTheirPacketsApart", linksKeepTheirPacketsApart},
	{"ArmedDescriptorTellsOfPackets", armedDescriptorTellsOfPackets},
	{"SleepersFinishFloodsAndTransfers", sleepersFinishFloodsAndTransfers},
	{"TransfersFillExactlyTheirBuffers", transfersFillExactlyTheirBuffers},
	{"ManyTransfersCrossAtOnce", manyTransfersCrossAtOnce},
	{"RefusedTransferStops", refusedTransferStops},
	{"StoppedTransfersEndOnBothSides", stoppedTransfersEndOnBothSides},
	{"CloseEndsTransfersWithoutThePeer", closeEndsTransfersWithoutThePeer},
	{"SinkMayCloseItsLink", sinkMayCloseItsLink},
	{"NewLinkHearsNothingOfTheOld", newLinkHearsNothingOfTheOld},
	{"VanishedPeerDisturbsNoOther", vanishedPeerDisturbsNoOther},
	{"GarbledAddressIsAnError", garbledAddressIsAnError},
}

func run(t *testing.T, open func(*testing.T) netmod.Transport, checks []check) {
	shared := []*node{newNode(t, open), newNode(t, open), newNode(t, open)}
	for _, check := range checks {
		t.Run(check.name, func(t *testing.T) {
			b := &bed{T: t, open: open, a: shared[0], b: shared[1], c: shared[2], nodes: shared, ends: make(map[*end]bool)}
			defer func() {
				for e := range b.ends {
					e.close()
				}
			}()
			check.run(b)
		})
	}
}
