package main

import (
	"os"
	"regexp"
	"slices"
	"testing"
)

func TestTheManualListsTheSameSettings(t *testing.T) {
	page, err := os.ReadFile("../../docs/settings.md")
	if err != nil {
		t.Fatal(err)
	}
	var documented, shown []string
	for _, row := range regexp.MustCompile("(?m)^\\| `([A-Z_]+)`").FindAllSubmatch(page, -1) {
		documented = append(documented, string(row[1]))
	}
	for _, s := range settings {
		shown = append(shown, s.name)
	}
	if !slices.Equal(documented, shown) {
		t.Errorf("the manual has %q, and mpiinfo %q", documented, shown)
	}
}
