package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"
)

func TestGeneratedSourcesAreCurrent(t *testing.T) {
	tables, err := readTables()
	if err != nil {
		t.Fatal(err)
	}
	for path, write := range outputs {
		var want bytes.Buffer
		if err := write(&want, tables); err != nil {
			t.Fatal(err)
		}
		if got, err := os.ReadFile(filepath.Join("..", path)); err != nil || !bytes.Equal(got, want.Bytes()) {
			t.Errorf("%s is out of date (%v): run go generate ./cabi", path, err)
		}
	}
}
