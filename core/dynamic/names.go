package dynamic

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io/fs"
	"os"

	"github.com/methane/methane/ch4"
	"github.com/methane/methane/core/session"
	"github.com/methane/methane/internal/control"
	"github.com/methane/methane/internal/fault"
)

// A published name lasts as long as its owner's process. It is a file in the folder METHANE_NAMES
// (folder.go), or without that setting, a socket that serves this user's processes on this host.

// A publishedName is the key under which a session owns a name.
type publishedName string

// locateName returns the folder of names, or "", and a key that can name a file or a socket.
func locateName(name string) (_ folder, key string) {
	sum := sha256.Sum256([]byte(name))
	return folder(os.Getenv("METHANE_NAMES")), hex.EncodeToString(sum[:16])
}

// Publish lets [Lookup] find the port, until Unpublish or the end of the session.
func Publish(s *session.Session, name, text string) error {
	p, err := parsePort(text)
	if err != nil {
		return err
	}
	return PublishText(s, name, p.String())
}

// PublishText is Publish for text that need not be a port, as C programs publish.
func PublishText(s *session.Session, name, text string) error {
	if text == "" || len(text) > MaxPort {
		return fault.Port.Errorf("it has %d bytes, not 1 to %d", len(text), MaxPort)
	}
	folder, key := locateName(name)
	post := control.Post
	if folder != "" {
		post = folder.post
	}
	remove, err := post(key, text)
	if errors.Is(err, fs.ErrExist) {
		return fault.Port.Errorf("the name %q is already published", name)
	} else if err != nil {
		return fault.Port.Errorf("%w", err)
	}
	return s.Own(publishedName(name), remove)
}

// Unpublish undoes Publish.
func Unpublish(s *session.Session, name string) error {
	if !s.Release(publishedName(name)) {
		return fault.Port.Errorf("this session has not published %q", name)
	}
	return nil
}

// TryLookup returns the port that is published under a name, or "".
func TryLookup(ctx context.Context, name string) (text string, err error) {
	if folder, key := locateName(name); folder != "" {
		text, err = folder.read(key)
	} else {
		text, err = control.Fetch(ctx, key, MaxPort)
	}
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return "", fault.Port.Errorf("%w", err)
	}
	return text, nil
}

// Lookup waits until a name is published.
func Lookup(ctx context.Context, s *session.Session, name string) (string, error) {
	waiting, cancel := context.WithCancel(ctx)
	if err := s.Own(waiting, cancel); err != nil {
		return "", err
	}
	defer s.Release(waiting)
	for backoff := new(control.Backoff); waiting.Err() == nil; backoff.Wait(waiting) {
		text, err := TryLookup(waiting, name)
		if text != "" || err != nil && waiting.Err() == nil {
			return text, err
		}
	}
	return "", cmp.Or(ctx.Err(), ch4.ErrSessionClosed)
}
