package front

import (
	"slices"

	"github.com/methane/methane/cabi/internal/abi"
)

// hinted is the part of a communicator, window or file that holds hints. It keeps only
// those that the standard defines for it, and none of them changes what the library does.
type hinted struct {
	known []string // keys and their defaults
	given info
}

type hasHints interface{ hints() *hinted }

func (h *hinted) hints() *hinted { return h }

func setHints(object hasHints, from *info) error {
	object.hints().takeHints(from)
	return nil
}

func (h *hinted) takeHints(from *info) {
	for pair := range slices.Chunk(h.known, 2) {
		if value, ok := from.get(pair[0]); ok && pair[0] != memoryKindsKey {
			h.given.set(pair[0], value)
		}
	}
}

func getHints(object hasHints) (abi.Handle, error) {
	h := object.hints()
	return newInfo(slices.Concat(h.known, h.given.pairs())...)
}
