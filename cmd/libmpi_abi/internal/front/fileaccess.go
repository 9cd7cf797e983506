package front

import (
	"cmp"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/ch4/datatype"
	"github.com/methane/methane/ch4/file"
	"github.com/methane/methane/cmd/libmpi_abi/internal/abi"
)

// A manner says which of the many reads and writes was called.
type manner uint8

const (
	reading manner = 0
	writing manner = 1 << iota
	together
	shared
	explicit
)

// A fileAccess is a read or a write, with what it takes to finish it.
type fileAccess struct {
	file.Access
	// convert is set if the file is not in native form. It takes the bytes that were
	// moved, and returns how many of the program's that makes.
	convert func(moved int) int
}

func (f *mpiFile) describe(how manner, offset int, d data) (a fileAccess) {
	a.Access = file.Access{Write: how&writing != 0, Collective: how&together != 0, At: file.Individual, Offset: offset}
	if how&shared != 0 {
		a.At = file.Shared
	} else if how&explicit != 0 {
		a.At = file.Explicit
	}
	if a.Buf, a.Err = d.buffer(); a.Buf.Size > 0 && f.representation == external32 {
		a.externalize(datatypes.Get(d.datatype), d.count)
	}
	return a
}

// externalize puts a buffer in external32 in place of the program's.
func (a *fileAccess) externalize(t *mpiType, count int) {
	memory := a.Buf
	size, _ := t.ExternalBytes(count) // no more than the native size
	external := make([]byte, size)
	if a.Buf = datatype.Bytes(external); a.Write {
		t.Export(external, packed(memory).Bytes(), count)
	}
	a.convert = func(moved int) int {
		whole := moved / (size / count)
		if !a.Write {
			native := make([]byte, whole*t.Size())
			t.Import(native, external, whole)
			memory.Unpack(0, native)
		}
		return whole * t.Size()
	}
}

func (a *fileAccess) report(status *abi.Status, moved int) {
	if a.convert != nil {
		moved = a.convert(moved)
	}
	if status != nil {
		status.Cancelled = 0
		status.SetBytes(moved)
	}
}

func (f *mpiFile) do(a fileAccess, status *abi.Status) error {
	moved, err := f.Do(forever, &a.Access)
	a.report(status, moved)
	return cmp.Or(a.Err, err)
}

func (f *mpiFile) begin(a fileAccess) (abi.Handle, error) {
	started := f.Begin(&a.Access)
	if a.Err != nil { // the other ranks of a collective have to hear of it
		orphans.add(started, false)
		return 0, a.Err
	}
	return newExtended(&f.sink, started, sendRequest, &extension{report: func(result ch4.Status, status *abi.Status) error {
		a.report(status, result.Bytes)
		return nil
	}})
}

func (f *mpiFile) beginSplit(a fileAccess) (err error) {
	if f.split != 0 {
		return abi.ErrIo.Errorf("a split collective is under way on this file")
	}
	f.split, err = f.begin(a)
	return err
}

func endSplit(f *mpiFile, status *abi.Status) error {
	h := f.split
	if f.split = 0; h == 0 {
		return abi.ErrIo.Errorf("no split collective is under way on this file")
	}
	return wait(&h, status)
}

func access(how manner, f *mpiFile, d data, status *abi.Status) error {
	return f.do(f.describe(how, 0, d), status)
}

func accessAt(how manner, f *mpiFile, offset int, d data, status *abi.Status) error {
	return f.do(f.describe(how|explicit, offset, d), status)
}

func startAccess(how manner, f *mpiFile, d data) (abi.Handle, error) {
	return f.begin(f.describe(how, 0, d))
}

func startAccessAt(how manner, f *mpiFile, offset int, d data) (abi.Handle, error) {
	return f.begin(f.describe(how|explicit, offset, d))
}

func beginSplit(how manner, f *mpiFile, d data) error { return f.beginSplit(f.describe(how, 0, d)) }

func beginSplitAt(how manner, f *mpiFile, offset int, d data) error {
	return f.beginSplit(f.describe(how|explicit, offset, d))
}
