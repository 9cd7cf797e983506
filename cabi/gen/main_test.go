package main

import (
	"os"
	"path/filepath"
	"testing"
)

func TestGeneratedSourcesAreCurrent(t *testing.T) {
	for path, text := range outputs {
		if got, err := os.ReadFile(filepath.Join("..", path)); err != nil || string(got) != text() {
			t.Errorf("%s is out of date (%v): run go generate ./cabi", path, err)
		}
	}
}
