package mpi_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/iotest"

	"github.com/methane/methane/internal/testkit"
	"github.com/methane/methane/mpi"
	"github.com/methane/methane/mpi/mpitest"
)

var (
	_ io.ReaderAt        = (*mpi.File[byte])(nil)
	_ io.WriterAt        = (*mpi.File[byte])(nil)
	_ io.ReadWriteSeeker = (*mpi.File[byte])(nil)
)

func openFile[T any](t testing.TB, c *mpi.Comm, name string) *mpi.File[T] {
	return valid[*mpi.File[T]](t)(mpi.OpenFile[T](t.Context(), c, name, os.O_RDWR|os.O_CREATE, 0o600))
}

// withFile runs f on ranks that have a file open, which starts as the given elements, and
// returns what it holds in the end.
func withFile[T any](t *testing.T, ranks int, before []T, f func(t testing.TB, c *mpi.Comm, file *mpi.File[T])) []T {
	name := filepath.Join(t.TempDir(), "data")
	noError(t, os.WriteFile(name, valid[[]byte](t)(binary.Append(nil, binary.NativeEndian, before)), 0o600))
	mpitest.Run(t, ranks, func(t testing.TB, c *mpi.Comm) {
		file := openFile[T](t, c, name)
		f(t, c, file)
		noError(t, file.Close(t.Context()))
	})
	if others := valid[[]os.DirEntry](t)(os.ReadDir(filepath.Dir(name))); len(others) != 1 {
		t.Errorf("the folder holds %v", others)
	}
	data := valid[[]byte](t)(os.ReadFile(name))
	after := make([]T, len(data)/binary.Size(*new(T)))
	noError(t, second(binary.Decode(data, binary.NativeEndian, after)))
	return after
}

// moved returns a check that a call has moved so many elements, with the given error.
func moved(t testing.TB, want int, wantErr error) func(int, error) {
	return func(n int, err error) {
		t.Helper()
		if n != want || !errors.Is(err, wantErr) {
			t.Fatalf("moved %d elements, %v; want %d, %v", n, err, want, wantErr)
		}
	}
}

// A partition gives some of the elements of a file to each rank.
type partition struct {
	disps    []int // in elements
	patterns []mpi.Pattern[int64]
	places   [][]int // each rank's elements, in the order of its view
}

// stripes deals blocks of elements round the ranks, and leaves some to nobody.
func stripes(ranks, block, spare, n int) (p partition) {
	for rank := range ranks {
		var places []int
		for i := range n {
			places = append(places, i/block*(ranks+spare)*block+rank*block+i%block)
		}
		p.disps, p.places = append(p.disps, rank*block), append(p.places, places)
		p.patterns = append(p.patterns, mpi.StridedPattern[int64](3, block, (ranks+spare)*block))
	}
	return p
}

// scattered gives each element to a random rank or to nobody.
func scattered(ranks, n int, shuffled bool) partition {
	random := rand.New(rand.NewPCG(uint64(ranks), uint64(n)))
	p := partition{disps: make([]int, ranks), places: make([][]int, ranks+1)}
	for at := 0; at < n; {
		owner := random.IntN(ranks + 1)
		for end := at + 1 + random.IntN(9); at < end; at++ {
			p.places[owner] = append(p.places[owner], at)
		}
	}
	p.places = p.places[:ranks]
	for _, places := range p.places {
		if shuffled {
			random.Shuffle(len(places), func(i, j int) { places[i], places[j] = places[j], places[i] })
		}
		p.patterns = append(p.patterns, mpi.IndexedPattern[int64](places))
	}
	return p
}

// columns splits a matrix unevenly, so that rank 0 has nothing.
func columns(ranks, rows, width int) (p partition) {
	for rank := range ranks {
		first, end := max(rank-1, 0)*width/max(ranks-1, 1), rank*width/max(ranks-1, 1)
		var places []int
		for i := range rows * (end - first) {
			places = append(places, i/(end-first)*width+first+i%(end-first))
		}
		p.disps, p.places = append(p.disps, 0), append(p.places, places)
		p.patterns = append(p.patterns, mpi.SubarrayPattern[int64]([]int{rows, width}, []int{0, first}, []int{rows, end - first}))
	}
	return p
}

func TestFileViewsAgreeWithASerialModel(t *testing.T) {
	partitions := map[string]partition{
		"one rank":            stripes(1, 2, 1, 1001),
		"single elements":     stripes(3, 1, 0, 150_000),
		"stripes with holes":  stripes(2, 5, 1, 60_001),
		"long stripes":        stripes(3, 10_000, 0, 45_000),
		"sparse stripes":      stripes(2, 3, 2000, 100),
		"many ranks":          stripes(17, 7, 0, 9000),
		"scattered":           scattered(4, 150_000, false),
		"scattered backwards": scattered(2, 2000, true),
		"columns":             columns(4, 500, 601),
	}
	for name, p := range partitions {
		t.Run(name, func(t *testing.T) { testPartition(t, p) })
	}
	t.Run("over tcp", func(t *testing.T) {
		useSharedMemory(t, "0")
		testPartition(t, partitions["single elements"])
	})
}

// testPartition writes and reads each rank's elements in three parts: alone, together, and
// together from memory with gaps.
func testPartition(t *testing.T, p partition) {
	before := ramp(5000, -9000)
	want := slices.Clone(before)
	for _, places := range p.places {
		for _, at := range places {
			want = append(want, make([]int64, max(at+1-len(want), 0))...)
			want[at] = int64(at + 1)
		}
	}
	got := withFile(t, len(p.places), before, func(t testing.TB, c *mpi.Comm, f *mpi.File[int64]) {
		ctx, places := t.Context(), p.places[c.Rank()]
		n, a, b := len(places), len(places)/7, len(places)/2
		mine, spaced := make([]int64, n), make([]int64, 2*n)
		for i, at := range places {
			mine[i], spaced[2*i] = int64(at+1), int64(at+1)
		}
		noError(t, f.SetView(ctx, 8*int64(p.disps[c.Rank()]), p.patterns[c.Rank()]))
		moved(t, a, nil)(f.Write(mine[:a]))
		moved(t, b-a, nil)(f.WriteAll(ctx, mine[a:b]))
		moved(t, n-b, nil)(f.WriteViewAtAll(ctx, mpi.Strided(spaced[2*b:], n-b, 1, 2), int64(b)))
		if n > 0 && valid[int64](t)(f.ByteOffset(int64(b))) != 8*int64(places[b]) {
			t.Errorf("element %d is misplaced", b)
		}

		back, spacedBack := make([]int64, n), make([]int64, 2*n)
		moved(t, n, nil)(f.ReadAt(back, 0))
		wantElements(t, "read alone", back, mine)
		clear(back)
		moved(t, n-a, nil)(f.ReadAtAll(ctx, back[a:], int64(a)))
		wantElements(t, "read together", back[a:], mine[a:])
		moved(t, n, nil)(f.ReadViewAtAll(ctx, mpi.Strided(spacedBack, n, 1, 2), 0))
		wantElements(t, "read together with gaps", spacedBack, spaced)
		clear(spacedBack)
		moved(t, n, nil)(f.ReadViewAt(ctx, mpi.Strided(spacedBack, n, 1, 2), 0))
		wantElements(t, "read alone with gaps", spacedBack, spaced)
	})
	wantElements(t, "file", got, want)
}

func TestFileReadsStopAtTheEnd(t *testing.T) {
	const length = 200_002
	withFile(t, 3, ramp(length, 0), func(t testing.TB, c *mpi.Comm, f *mpi.File[int64]) {
		ctx, buf, mine := t.Context(), make([]int64, 2*length), (length+2-c.Rank())/3
		noError(t, f.SetView(ctx, 8*int64(c.Rank()), mpi.StridedPattern[int64](1, 1, 3)))
		moved(t, mine-5, io.EOF)(f.ReadAt(buf, 5))
		moved(t, mine, io.EOF)(f.ReadAll(ctx, buf))
		if buf[mine-1] != int64(3*mine-3+c.Rank()) || buf[mine] != 0 {
			t.Errorf("it ends with %v", buf[mine-1:][:2])
		}
		moved(t, 0, io.EOF)(f.Read(buf))
		for _, whence := range []int{io.SeekCurrent, io.SeekEnd} {
			if at, err := f.Seek(-1, whence); at != int64(mine-1) || err != nil {
				t.Errorf("at %d, %v; want %d", at, err, mine-1)
			}
		}
		request := f.IreadAtAll(buf, 7)
		if st, err := request.Wait(ctx); st.Count != mine-7 || err != nil {
			t.Errorf("got %+v, %v", st, err)
		}
	})
}

func TestFileOfBytesBehavesAsAReader(t *testing.T) {
	content := testkit.Pattern(999, 1)
	withFile(t, 1, content, func(t testing.TB, _ *mpi.Comm, f *mpi.File[byte]) {
		noError(t, iotest.TestReader(f, content))
		noError(t, f.SetView(t.Context(), 1, mpi.StridedPattern[byte](1, 2, 3)))
		var seen []byte
		for chunk := range slices.Chunk(content, 3) {
			seen = append(seen, chunk[1:]...)
		}
		noError(t, iotest.TestReader(f, seen))
	})
}

func TestFileRequestsKeepTheirPlaces(t *testing.T) {
	const ranks, n = 3, 3000
	got := withFile(t, ranks, []int64{}, func(t testing.TB, c *mpi.Comm, f *mpi.File[int64]) {
		ctx, mine, back := t.Context(), make([]int64, 4*n), make([]int64, 4*n)
		for i := range mine {
			mine[i] = int64(i*ranks + c.Rank())
		}
		noError(t, f.SetView(ctx, 8*int64(c.Rank()), mpi.StridedPattern[int64](1, 1, ranks)))
		noError(t, mpi.WaitAll(ctx, []mpi.Request{
			f.IwriteAtAll(mine[3*n:], 3*n), f.Iwrite(mine[:n]), f.IwriteAll(mine[n : 2*n]), f.IwriteAt(mine[2*n:3*n], 2*n),
		}, nil))
		noError(t, errors.Join(f.Sync(ctx), second(f.Seek(0, io.SeekStart))))
		noError(t, mpi.WaitAll(ctx, []mpi.Request{f.IreadAll(back[:n]), f.Iread(back[n : 2*n]), f.IreadAt(back[2*n:], 2*n)}, nil))
		wantElements(t, "read", back, mine)
	})
	wantElements(t, "file", got, ramp(4*n*ranks, 0))
}

func TestFileSharedPointerHandsOutEachPlaceOnce(t *testing.T) {
	const ranks, records = 4, 50
	onBothPaths(t, func(t *testing.T) {
		got := withFile(t, ranks, []int64{}, func(t testing.TB, c *mpi.Comm, f *mpi.File[int64]) {
			ctx, me := t.Context(), c.Rank()
			ordered := ramp(me, int64(me*(me-1)/2))
			moved(t, me, nil)(f.WriteOrdered(ctx, ordered))
			for i := range records / 2 {
				request := f.IwriteShared(ramp(1, int64(6+me*records+2*i)))
				moved(t, 1, nil)(f.WriteShared(ctx, ramp(1, int64(7+me*records+2*i))))
				noError(t, second(request.Wait(ctx)))
			}
			if at, err := f.SeekShared(ctx, -ranks*records-6, io.SeekCurrent); at != 0 || err != nil {
				t.Fatalf("at %d, %v", at, err)
			}
			back := make([]int64, records)
			moved(t, me, nil)(f.ReadOrdered(ctx, back[:me]))
			wantElements(t, "ordered", back[:me], ordered)
			moved(t, records, nil)(f.ReadShared(ctx, back))
			noError(t, c.Barrier(ctx))
			if at, err := f.SharedPosition(ctx); at != 6+ranks*records || err != nil {
				t.Errorf("at %d, %v", at, err)
			}
		})
		slices.Sort(got[6:])
		wantElements(t, "file", got, ramp(6+ranks*records, 0))
	})
}

func TestFileAtomicModeNeverShowsHalfAWrite(t *testing.T) {
	const n = 100_000 // several blocks
	withFile(t, 3, make([]int64, 3*n), func(t testing.TB, c *mpi.Comm, f *mpi.File[int64]) {
		ctx, seen := t.Context(), make([]int64, n)
		noError(t, errors.Join(f.SetView(ctx, 0, mpi.StridedPattern[int64](1, 1, 3)), f.SetAtomic(ctx, true)))
		for round := range 8 {
			moved(t, n, nil)(f.WriteAt(slices.Repeat([]int64{int64(3*round + c.Rank())}, n), 0))
			moved(t, n, nil)(f.ReadAt(seen, 0))
			if !f.Atomic() || slices.Min(seen) != slices.Max(seen) {
				t.Fatalf("saw both %d and %d", slices.Min(seen), slices.Max(seen))
			}
		}
	})
}

func TestFileWritesWithGapsSpareThoseOfAnotherOpening(t *testing.T) {
	const n = 3000
	name := filepath.Join(t.TempDir(), "data")
	mpitest.Run(t, 2, func(t testing.TB, c *mpi.Comm) {
		ctx, f := t.Context(), openFile[byte](t, c.Session().Self(), name)
		if c.Rank() == 0 {
			noError(t, f.SetView(ctx, 0, mpi.StridedPattern[byte](1, 1, 2)))
		}
		noError(t, c.Barrier(ctx))
		for i := range int64(n) {
			if c.Rank() == 1 {
				moved(t, 1, nil)(f.WriteAt([]byte{'b'}, 2*i+1))
			} else if i%300 == 0 {
				moved(t, n, nil)(f.WriteAt(bytes.Repeat([]byte{'a'}, n), 0))
			}
		}
		noError(t, f.Close(ctx))
	})
	wantElements(t, "file", valid[[]byte](t)(os.ReadFile(name)), bytes.Repeat([]byte("ab"), n))
}

func TestFileIsSizedAppendedToAndDeleted(t *testing.T) {
	name := filepath.Join(t.TempDir(), "data")
	mpitest.Run(t, 3, func(t testing.TB, c *mpi.Comm) {
		ctx := t.Context()
		open := func(flag int) *mpi.File[byte] {
			return valid[*mpi.File[byte]](t)(mpi.OpenFile[byte](ctx, c, name, flag, 0o600))
		}
		f := open(os.O_WRONLY | os.O_CREATE | os.O_EXCL)
		for i, step := range []func() error{
			func() error { return f.Preallocate(ctx, 5000) },
			func() error { return f.Preallocate(ctx, 10) },
			func() error { return f.Truncate(ctx, 2) },
		} {
			noError(t, step())
			if size, err := f.Size(); size != []int64{5000, 5000, 2}[i] || err != nil {
				t.Errorf("%d bytes after step %d, %v", size, i, err)
			}
		}
		moved(t, 1, nil)(mpi.FileAs[[2]byte](f).WriteAtAll(ctx, [][2]byte{{'>', ' '}}, 0))
		noError(t, f.Close(ctx))

		f = open(os.O_RDWR | os.O_APPEND | mpi.DeleteOnClose)
		moved(t, 1, nil)(f.WriteOrdered(ctx, fmt.Append(nil, c.Rank())))
		if rest, err := io.ReadAll(f); string(rest) != "012" || err != nil {
			t.Errorf("read %q, %v", rest, err)
		}
		noError(t, f.Close(ctx))
		wantError(t, mpi.DeleteFile(name), mpi.ErrNoFile, name)
	})
}
