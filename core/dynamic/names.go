package dynamic

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"
	"sync"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// A directory is where names are published. An entry lasts as long as its owner's process.
type directory interface {
	// post fails with fs.ErrExist if the key has a live entry.
	post(key, text string) (remove func(), err error)
	// read fails with fs.ErrNotExist if it has none.
	read(ctx context.Context, key string) (string, error)
}

// hostDirectory serves each entry on a socket of its own, to this user's processes on this host.
type hostDirectory struct{}

func (hostDirectory) post(key, text string) (func(), error) { return control.Post(key, text) }

func (hostDirectory) read(ctx context.Context, key string) (string, error) {
	return control.Fetch(ctx, key, MaxPort)
}

func chooseDirectory() directory {
	if folder := os.Getenv("METHANE_NAMES"); folder != "" {
		return folderDirectory(folder)
	}
	return hostDirectory{}
}

// nameKey turns any text into something that can name a file or a socket.
func nameKey(name string) string {
	sum := sha256.Sum256([]byte(name))
	return hex.EncodeToString(sum[:16])
}

// Names holds what one session has published. Its zero value is empty.
type Names struct {
	mu        sync.Mutex
	published map[string]func()
}

// Publish lets [Lookup] find the port, until Unpublish or the end of the session.
func (n *Names) Publish(s *session.Session, name, text string) error {
	p, err := parsePort(text)
	if err != nil {
		return err
	}
	return n.PublishText(s, name, p.String())
}

// PublishText is Publish for text that need not be a port, as C programs publish.
func (n *Names) PublishText(s *session.Session, name, text string) error {
	if text == "" || len(text) > MaxPort {
		return fault.Port.Errorf("it has %d bytes, not 1 to %d", len(text), MaxPort)
	}
	remove, err := chooseDirectory().post(nameKey(name), text)
	if errors.Is(err, fs.ErrExist) {
		return fault.Port.Errorf("the name %q is already published", name)
	} else if err != nil {
		return fault.Port.Errorf("%w", err)
	}
	remove = sync.OnceFunc(remove)
	unregister, err := s.OnClose(remove)
	if err != nil {
		remove()
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.published == nil {
		n.published = map[string]func(){}
	}
	n.published[name] = func() {
		unregister()
		remove()
	}
	return nil
}

// Unpublish undoes Publish.
func (n *Names) Unpublish(name string) error {
	n.mu.Lock()
	defer n.mu.Unlock()
	remove := n.published[name]
	if remove == nil {
		return fault.Port.Errorf("this session has not published %q", name)
	}
	delete(n.published, name)
	remove()
	return nil
}

// TryLookup returns the port that is published under a name, or "".
func TryLookup(ctx context.Context, name string) (string, error) {
	text, err := chooseDirectory().read(ctx, nameKey(name))
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case errors.Is(err, fs.ErrNotExist):
		return "", nil
	case err != nil:
		return "", fault.Port.Errorf("%w", err)
	}
	return text, nil
}

// Lookup waits until a name is published.
func Lookup(ctx context.Context, s *session.Session, name string) (string, error) {
	waiting, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	unregister, err := s.OnClose(func() { cancel(ch4.ErrSessionClosed) })
	if err != nil {
		return "", err
	}
	defer unregister()
	for backoff := new(control.Backoff); ; backoff.Wait(waiting) {
		text, err := TryLookup(waiting, name)
		if err != nil && ctx.Err() == nil && waiting.Err() != nil {
			return "", ch4.ErrSessionClosed
		}
		if text != "" || err != nil {
			return text, err
		}
	}
}
