package front

import (
	"cmp"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/methane/methane/cabi/internal/abi"
	"github.com/methane/methane/cabi/internal/handle"
	"github.com/methane/methane/core/file"
	"github.com/methane/methane/core/file/disk"
	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/datatype"
)

// An mpiFile is an MPI_File.
type mpiFile struct {
	*file.File
	object
	hinted
	origin origin
	amode  int

	etype, filetype *mpiType
	representation  string
	datarep         datarep    // nil if that is the native one
	split           abi.Handle // the request of a split collective that is under way
}

var (
	files handle.Table[mpiFile]
	// nullFile has the error handler that files start with.
	nullFile = &mpiFile{object: object{handle: abi.FileNull, kind: fileKind}}
)

var fileHints = []string{memoryKindsKey, "mpi,system"}

func (c *call) file(h abi.Handle) *mpiFile {
	f := lookup(c, &files, h, abi.ErrFile)
	c.blame(&cmp.Or(f, nullFile).object)
	return f
}

func (c *call) fileOrNull(h abi.Handle) *mpiFile {
	if h != abi.FileNull {
		return c.file(h)
	}
	c.blame(&nullFile.object)
	return nullFile
}

// pathOf drops the prefix by which other libraries are told the kind of file system.
func pathOf(name string) string {
	system, path, ok := strings.Cut(name, ":")
	if ok && slices.Contains([]string{"ufs", "nfs", "lustre", "gpfs"}, system) {
		return path
	}
	return name
}

func fileMode(amode int) (file.Mode, error) {
	mode := file.Mode{
		DeleteOnClose: amode&abi.ModeDeleteOnClose != 0,
		Sequential:    amode&abi.ModeSequential != 0,
	}
	for bit, flag := range map[int]int{
		abi.ModeWronly: os.O_WRONLY, abi.ModeRdwr: os.O_RDWR, abi.ModeCreate: os.O_CREATE,
		abi.ModeExcl: os.O_EXCL, abi.ModeAppend: os.O_APPEND,
	} {
		if amode&bit != 0 {
			mode.Flag |= flag
		}
	}
	access := amode & (abi.ModeRdonly | abi.ModeWronly | abi.ModeRdwr)
	if access == 0 || access&(access-1) != 0 {
		return mode, abi.ErrAmode.Errorf(
			"it needs exactly one of MPI_MODE_RDONLY, MPI_MODE_WRONLY and MPI_MODE_RDWR")
	}
	return mode, nil
}

func fileOpen(c *comm, name string, amode int, hints *info) (_ abi.Handle, err error) {
	if c.IsInter() {
		return 0, nullFile.blame(errInter)
	}
	bytes := datatypes.Get(abi.TypeByte)
	f := &mpiFile{origin: c.origin, amode: amode}
	f.kind, f.owner, f.known = fileKind, f, fileHints
	f.etype, f.filetype, f.representation = bytes, bytes, "native"
	mode, bad := fileMode(amode)
	text, _ := hints.get("file_perm")
	perm, unreadable := strconv.ParseUint(text, 8, 9)
	if unreadable != nil {
		perm = 0o666
	}
	f.File, err = file.Open(forever, c.takeTurn(), pathOf(name), mode, os.FileMode(perm), bad)
	if err != nil {
		return 0, nullFile.blame(cmp.Or(bad, err))
	}
	f.handler.Store(nullFile.handler.Load())
	return files.Add(f, &f.handle)
}

func fileClose(f *mpiFile) error {
	if err := f.prepareToFree(abi.ErrFile); err != nil {
		return err
	}
	files.Remove(f.handle)
	return f.Close(forever)
}

func fileDelete(name string) error { return nullFile.blame(disk.Delete(pathOf(name))) }

// fileSetView checks its own handles, so that the other ranks hear of a bad one.
func fileSetView(f *mpiFile, disp int, etypeHandle, filetypeHandle abi.Handle,
	name abi.Address, hints abi.Handle,
) error {
	var spec view.Spec
	atShared := disp == abi.DisplacementCurrent && f.amode&abi.ModeSequential != 0
	if !atShared {
		spec.Disp = disp
	}
	etype, badEtype := f.findViewType(etypeHandle)
	filetype, badFiletype := f.findViewType(filetypeHandle)
	rep, representation, badName := datarepAt(name)
	_, badInfo := findInfo(hints)
	bad := cmp.Or(badEtype, badFiletype, badInfo, badName)
	if bad == nil {
		spec.Unit, spec.Filetype, bad = viewIn(rep, etype, filetype)
	}
	if err := cmp.Or(bad, f.SetView(forever, spec, atShared, bad)); err != nil {
		return err
	}
	f.etype, f.filetype, f.representation, f.datarep = etype, filetype, representation, rep
	return nil
}

func datarepAt(name abi.Address) (datarep, string, error) {
	if name.Special() {
		return nil, "", abi.ErrArg.Errorf("the name of the data representation is a null pointer")
	}
	return findDatarep(name.String())
}

func (f *mpiFile) findViewType(h abi.Handle) (*mpiType, error) {
	t, err := findCommitted(h)
	if err == nil && !ascends(t.Layout, f.amode&abi.ModeRdonly != 0) {
		return nil, abi.ErrIo.Errorf(
			"the displacements in a view must not be negative or decrease, nor overlap in a file that is written")
	}
	return t, err
}

func viewIn(rep datarep, etype, filetype *mpiType) (unit int, tile *datatype.Layout, err error) {
	element, err := layoutIn(rep, etype)
	if err != nil {
		return 0, nil, err
	}
	tile, err = layoutIn(rep, filetype)
	return element.Size(), tile, err
}

// ascends reports whether the displacements of a layout never decrease, as the standard demands of a view.
func ascends(l *datatype.Layout, mayOverlap bool) bool {
	least := 0
	for s := range l.Strips(0) {
		if s.Offset < least || s.Count > 1 && (s.Stride < 0 || s.Stride < s.Length && !mayOverlap) {
			return false
		}
		least = s.End()
		if mayOverlap {
			least -= s.Length
		}
	}
	return true
}

func fileGetView(f *mpiFile) (disp int, etype, filetype abi.Handle, representation string, err error) {
	etype, err = f.etype.another()
	if err == nil {
		filetype, err = f.filetype.another()
	}
	return f.View().Disp, etype, filetype, f.representation, err
}

func fileGetTypeExtent(f *mpiFile, t *mpiType) (int, error) {
	stored, err := layoutIn(f.datarep, t)
	if err != nil {
		return 0, err
	}
	return stored.Extent(), nil
}

// seekFrom returns one of package io's origins, or a number that is none.
func seekFrom(whence int) int {
	origins := []int{io.SeekStart: abi.SeekSet, io.SeekCurrent: abi.SeekCur, io.SeekEnd: abi.SeekEnd}
	return slices.Index(origins, whence)
}

func fileSeek(f *mpiFile, offset, whence int) error {
	_, err := f.SeekIndividual(offset, seekFrom(whence))
	return err
}

func fileSeekShared(f *mpiFile, offset, whence int) error {
	_, err := f.SeekShared(forever, offset, seekFrom(whence))
	return err
}

func fileGetPosition(f *mpiFile) (int, error) { return f.SeekIndividual(0, io.SeekCurrent) }
