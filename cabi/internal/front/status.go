package front

import (
	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/ch4"
)

// setStatus describes a message, unless the status is to be ignored.
func setStatus(to *abi.Status, from ch4.Status) {
	if to == nil {
		return
	}
	to.Source, to.Tag, to.Cancelled = int32(from.Source), int32(from.Tag), 0
	to.SetBytes(from.Bytes)
	if from.Source == ch4.ProcNull {
		to.Source, to.Tag = abi.ProcNull, abi.AnyTag
	}
}

func setEmpty(status *abi.Status) {
	if status != nil {
		*status = abi.Status{Source: abi.AnySource, Tag: abi.AnyTag}
	}
}

func getCount(bytes, size int) int {
	switch {
	case bytes == 0:
		return 0
	case size == 0 || bytes%size != 0:
		return abi.Undefined
	}
	return bytes / size
}

func statusSetElements(status *abi.Status, t *mpiType, count int) error {
	if count < 0 {
		return abi.ErrCount.Errorf("%d is negative", count)
	}
	status.SetBytes(t.BytesOf(count))
	return nil
}
