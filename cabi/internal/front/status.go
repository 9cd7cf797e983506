package front

import "github.com/methane/methane/cabi/internal/abi"

func getCount(status *abi.Status, t *mpiType) (int, error) {
	switch bytes, size := status.Bytes(), t.Size(); {
	case bytes == 0:
		return 0, nil
	case size == 0 || bytes%size != 0:
		return abi.Undefined, nil
	default:
		return bytes / size, nil
	}
}

func getElements(status *abi.Status, t *mpiType) (int, error) { return t.Elements(status.Bytes()), nil }

func statusSetElements(status *abi.Status, t *mpiType, count int) error {
	if count < 0 {
		return abi.ErrCount.Errorf("%d is negative", count)
	}
	status.SetBytes(t.BytesOf(count))
	return nil
}

func testCancelled(status *abi.Status) (bool, error)  { return status.Cancelled != 0, nil }
func statusGetSource(status *abi.Status) (int, error) { return int(status.Source), nil }
func statusGetTag(status *abi.Status) (int, error)    { return int(status.Tag), nil }
func statusGetError(status *abi.Status) (int, error)  { return int(status.Error), nil }

func statusSetSource(status *abi.Status, source int) error { return store(&status.Source, source) }
func statusSetTag(status *abi.Status, tag int) error       { return store(&status.Tag, tag) }
func statusSetError(status *abi.Status, code int) error    { return store(&status.Error, code) }

func statusSetCancelled(status *abi.Status, flag bool) error {
	return store(&status.Cancelled, number(flag))
}

func store(field *int32, value int) error {
	*field = int32(value)
	return nil
}
