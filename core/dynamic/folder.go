package dynamic

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/methane/methane/internal/clofork"
)

// A folder keeps each entry in a file that only its user can read. The owner holds a
// lock on it, which the kernel or the file server drops when the owner dies; a file
// without a lock is stale, and whoever finds it removes it.
type folder string

func (f folder) path(key string) string {
	return filepath.Join(string(f), fmt.Sprintf("methane-%d-%s", os.Geteuid(), key))
}

// post fails with fs.ErrExist if the key has a live entry.
func (f folder) post(key, text string) (func(), error) {
	// It gets its name only when it is complete and locked.
	file, err := os.CreateTemp(string(f), ".methane-*")
	if err != nil {
		return nil, fmt.Errorf("METHANE_NAMES: %w", err)
	}
	defer os.Remove(file.Name())
	clofork.SetOn(file)
	if _, err = file.WriteString(text); err == nil {
		err = errors.Join(file.Sync(), unix.Flock(int(file.Fd()), unix.LOCK_EX))
	}
	if err == nil {
		_, _ = f.read(key) // to clear away a stale entry
		err = os.Link(file.Name(), f.path(key))
	}
	if err != nil {
		file.Close()
		return nil, err
	}
	return func() {
		os.Remove(f.path(key))
		file.Close()
	}, nil
}

// read fails with fs.ErrNotExist if the key has no live entry.
func (f folder) read(key string) (string, error) {
	if _, err := os.Stat(string(f)); err != nil {
		return "", fmt.Errorf("METHANE_NAMES: %s", err.Error()) // which is no missing entry
	}
	file, err := os.OpenFile(f.path(key), os.O_RDWR|unix.O_NOFOLLOW, 0)
	if err != nil {
		return "", err
	}
	defer file.Close()
	var opened, named unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &opened); err != nil || int(opened.Uid) != os.Geteuid() {
		return "", errors.Join(err, fmt.Errorf("%s belongs to another user", file.Name()))
	}
	// Readers test with a shared lock, so that they never take each other for the owner.
	switch err := unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB); {
	case errors.Is(err, unix.EWOULDBLOCK):
		text, err := io.ReadAll(io.LimitReader(file, MaxPort))
		return string(text), err
	case err != nil:
		return "", fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	if unix.Stat(file.Name(), &named) == nil && named.Ino == opened.Ino {
		os.Remove(file.Name())
	}
	return "", fs.ErrNotExist
}
