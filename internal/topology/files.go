package topology

import (
	"errors"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"
)

// hostFiles is the file system from its root.
var hostFiles fs.FS = plainReads{os.DirFS("/")}

// plainReads reads the kernel's small files, as every process does when it starts, with half the
// system calls of package os, which would offer each to the network poller.
type plainReads struct{ fs.FS }

func (plainReads) ReadFile(name string) (data []byte, _ error) {
	fd, err := unix.Open("/"+name, unix.O_RDONLY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(fd)
	for piece := make([]byte, 1024); ; {
		switch n, err := unix.Read(fd, piece); {
		case n > 0:
			data = append(data, piece[:n]...)
		case !errors.Is(err, unix.EINTR):
			return data, err
		}
	}
}

// read returns a file's text. A missing file is empty, and so sets no limit.
func read(root fs.FS, name ...string) string {
	data, _ := fs.ReadFile(root, path.Join(name...))
	return string(data)
}
