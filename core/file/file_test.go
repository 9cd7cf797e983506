package file_test

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/methane/methane/core/coll"
	"github.com/methane/methane/core/file"
	"github.com/methane/methane/core/file/view"
	"github.com/methane/methane/datatype"
	"github.com/methane/methane/internal/fault"
	"github.com/methane/methane/internal/testkit"
)

// The tests here are of what only C programs reach. Those of package mpi cover the rest.

// withText opens a file of the alphabet on one rank.
func withText(t *testing.T, mode file.Mode, use func(f *file.File)) {
	name := filepath.Join(t.TempDir(), "text")
	if err := os.WriteFile(name, []byte("abcdefghijklmnopqrstuvwxyz"), 0o600); err != nil {
		t.Fatal(err)
	}
	testkit.Untyped(t, 1, func(c *coll.Comm) error {
		f := testkit.Must(file.Open(t.Context(), c, name, mode, 0, nil))
		use(f)
		return f.Close(t.Context())
	})
}

func read(t *testing.T, f *file.File, a file.Access, size int) (string, error) {
	text := make([]byte, size)
	a.Buf = datatype.Bytes(text)
	n, err := f.Do(t.Context(), &a)
	return string(text[:n]), err
}

func TestFiletypesOfEveryShapeAreRead(t *testing.T) {
	pair := datatype.Basic(2, 1)
	for want, tile := range map[string]*datatype.Layout{
		"efijklop": testkit.Must(pair.Hindexed([]int{1, 1}, []int{2, 6})),          // starts after a gap
		"efghijkl": testkit.Must(pair.Hindexed([]int{1}, []int{2})),                // has no gap after all
		"cdijefkl": testkit.Must(testkit.Must(pair.Vector(2, 1, 3)).Resized(0, 2)), // its copies interleave
		"cdcdefef": testkit.Must(pair.HindexedBlock(1, []int{0, 0})),               // overlaps itself
		"cdklst":   testkit.Must(pair.Resized(-3, 8)),                              // meets the end of the file
	} {
		withText(t, file.Mode{}, func(f *file.File) {
			err := f.SetView(t.Context(), view.Spec{Disp: 2, Unit: 2, Filetype: tile}, false, nil)
			for _, how := range []file.Manner{file.AtOffset, file.AtOffset | file.Collective} {
				if got, failure := read(t, f, file.Access{How: how}, 8); got != want || errors.Join(err, failure) != nil {
					t.Errorf("got %q, %v, %v; want %q", got, err, failure, want)
				}
			}
		})
	}
}

func TestOffsetsCountEtypes(t *testing.T) {
	withText(t, file.Mode{}, func(f *file.File) {
		err := f.SetView(t.Context(), view.Spec{Disp: 1, Unit: 4, Filetype: testkit.Must(datatype.Basic(4, 1).Resized(0, 11))}, false, nil)
		got := fmt.Sprintln(err, testkit.Must(read(t, f, file.Access{How: file.AtOffset, Offset: 1}, 4)), testkit.Must(f.ByteOffset(2)), testkit.Must(f.SeekIndividual(0, io.SeekEnd)),
			testkit.Must(f.SeekIndividual(1, io.SeekStart)), testkit.Must(read(t, f, file.Access{}, 12)), testkit.Must(f.SeekIndividual(0, io.SeekCurrent)))
		if want := "<nil> mnop 23 3 1 mnopxyz 2\n"; got != want {
			t.Errorf("got %q, want %q", got, want)
		}
		if _, err := read(t, f, file.Access{How: file.AtOffset}, 3); !errors.Is(err, fault.Type) {
			t.Errorf("a part of an etype gave %v", err)
		}
	})
}

func TestAnEmptyFiletypeAllowsOnlyEmptyAccesses(t *testing.T) {
	withText(t, file.Mode{}, func(f *file.File) {
		err := f.SetView(t.Context(), view.Spec{Unit: 1, Filetype: testkit.Must(datatype.Basic(1, 1).Contiguous(0))}, false, nil)
		_, empty := read(t, f, file.Access{How: file.AtOffset | file.Collective}, 0)
		if _, full := read(t, f, file.Access{How: file.AtOffset}, 1); err != nil || empty != nil || !errors.Is(full, fault.Type) {
			t.Errorf("got %v, %v, %v", err, empty, full)
		}
	})
}

func TestASequentialFileHasOnlyItsSharedPointer(t *testing.T) {
	withText(t, file.Mode{Sequential: true}, func(f *file.File) {
		got := testkit.Must(read(t, f, file.Access{How: file.AtShared}, 2)) + testkit.Must(read(t, f, file.Access{How: file.AtShared | file.Collective}, 1))
		if _, err := read(t, f, file.Access{How: file.AtOffset}, 1); got != "abc" || !errors.Is(err, fault.Unsupported) {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
