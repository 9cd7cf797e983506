package control

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"sync"
	"syscall"

	"github.com/methane/methane/internal/shortage"
)

func postPath(key string) string { return socketPath(fmt.Sprintf("name-%d-%s", os.Geteuid(), key)) }

// Post publishes a short text to this user's processes on this host, until remove is called
// or this process ends. It fails with [fs.ErrExist] if the key is taken.
func Post(key, text string) (remove func(), err error) {
	removeStale(postPath(key))
	listener, err := listen("unix", postPath(key))
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, fs.ErrExist
	} else if err != nil {
		return nil, err
	}
	var serving sync.WaitGroup
	startAccepting(&serving, listener, func(reader net.Conn, _ error) {
		if sameUser(reader) {
			_, _ = io.WriteString(reader, text) // it fits the socket; a reader that has left needs nothing
		}
		reader.Close()
	})
	return func() {
		listener.Close()
		serving.Wait()
	}, nil
}

// Fetch returns up to limit bytes of a posted text, or [fs.ErrNotExist].
func Fetch(ctx context.Context, key string, limit int64) (string, error) {
	var socket net.Conn
	err := shortage.Open.Retry(ctx, func() (err error) {
		socket, err = new(net.Dialer).DialContext(ctx, "unix", postPath(key))
		return err
	})
	if errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, syscall.EAGAIN) {
		return "", fs.ErrNotExist
	} else if err != nil {
		return "", err
	}
	defer socket.Close()
	if !sameUser(socket) {
		return "", errors.New("another user has taken the name")
	}
	defer context.AfterFunc(ctx, func() { socket.Close() })()
	text, err := io.ReadAll(io.LimitReader(socket, limit))
	if HungUp(err) || err == nil && len(text) == 0 { // it was removed just now
		return "", fs.ErrNotExist
	}
	return string(text), err
}
