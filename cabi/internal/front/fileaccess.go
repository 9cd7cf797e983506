package front

import (
	"cmp"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/ctype"
	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/file"
	"github.com/methane/methane/core/pt2pt"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/topology"
)

// The table of functions names each read and write by these.
const (
	reading, writing = file.Read, file.Write
	together         = file.Collective
	shared, atOffset = file.AtShared, file.AtOffset
)

// A fileAccess is a read or a write, with what it takes to finish it.
type fileAccess struct {
	file.Access
	// convert is set if the file is not in native form. It takes the bytes that were
	// moved, and returns how many of the program's that makes.
	convert func(moved int) (int, error)
	// The conversion may be given the handle of this type.
	datatype *mpiType
}

func (f *mpiFile) describe(how file.Manner, offset int, d data) (a fileAccess) {
	a.How, a.Offset = how, offset
	a.Buf, a.Err = d.buffer()
	if a.Buf.Size > 0 && f.datarep != nil {
		a.Err = a.externalize(f.datarep, d)
	}
	return a
}

// externalize puts a buffer in the file's form in place of the program's.
func (a *fileAccess) externalize(rep datarep, d data) error {
	t, reads := datatypes.Get(d.datatype), a.How&writing == 0
	each, err := rep.size(t)
	if err != nil {
		return err
	}
	size, err := ctype.Times(d.count, each)
	if err == nil {
		err = topology.CheckRoom(size)
	}
	if err != nil {
		return err
	}
	stored := make([]byte, size)
	a.Buf, a.datatype = datatype.Bytes(stored), t
	a.convert = func(moved int) (_ int, err error) {
		whole := moved / each
		if reads {
			err = rep.convert(decoding, stored[:whole*each], data{d.base, whole, d.datatype}, t)
		}
		return whole * t.Size(), err
	}
	if reads {
		return nil
	}
	return rep.convert(encoding, stored, d, t)
}

func (a *fileAccess) report(status *abi.Status, moved int) (err error) {
	if a.convert != nil {
		moved, err = a.convert(moved)
	}
	if status != nil {
		status.Cancelled = 0
		status.SetBytes(moved)
	}
	return err
}

func (f *mpiFile) access(how file.Manner, offset int, d data, status *abi.Status) error {
	a := f.describe(how, offset, d)
	moved, err := f.Do(forever, &a.Access)
	return cmp.Or(a.Err, err, a.report(status, moved))
}

func (f *mpiFile) startAccess(how file.Manner, offset int, d data) (abi.Handle, error) {
	return f.begin(f.describe(how, offset, d))
}

func (f *mpiFile) begin(a fileAccess) (abi.Handle, error) {
	started := f.Begin(&a.Access)
	if a.Err != nil { // the other ranks of a collective have to hear of it
		detached.Add(started, pt2pt.Linger, nil)
		return 0, a.Err
	}
	e := new(extension)
	e.report = func(result ch4.Status, status *abi.Status) error { return a.report(status, result.Bytes) }
	if a.datatype != nil {
		a.datatype.retain()
		e.release, e.fillsBuffer = a.datatype.release, a.How&(writing|together) == 0
	}
	return newExtended(&f.object, started, sendRequest, e)
}

func (f *mpiFile) beginSplit(how file.Manner, offset int, d data) error {
	a := f.describe(how, offset, d)
	if f.split != 0 {
		a.Err = abi.ErrIo.Errorf("a split collective is under way on this file")
	}
	request, err := f.begin(a)
	if err == nil {
		f.split = request
	}
	return err
}

func (f *mpiFile) endSplit(status *abi.Status) error {
	h := f.split
	f.split = 0
	if h == 0 {
		return abi.ErrIo.Errorf("no split collective is under way on this file")
	}
	return wait(&h, status)
}
