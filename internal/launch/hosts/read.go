package hosts

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFile is the size of the largest host or config file.
const maxFile = 16 << 20

// ReadFile reads a host file of Hydra, Open MPI, Intel MPI or MVAPICH. Their notations do not
// conflict, so a file may even mix them.
func ReadFile(name string) ([]Entry, error) { return readEntries(name, parseLine) }

func readEntries(name string, parse func(words []string) (Entry, error)) (entries []Entry, err error) {
	text, err := ReadText(name)
	if err == nil {
		entries, err = parseLines(text, parse)
	}
	if err != nil {
		return nil, fmt.Errorf("host file %s: %w", name, err)
	}
	return entries, nil
}

// ReadText reads a file as any editor may have saved it, with "\n" ending its lines.
func ReadText(name string) (string, error) {
	f, err := os.Open(name)
	if err != nil {
		return "", errors.Unwrap(err)
	}
	defer f.Close()
	decoded := transform.NewReader(f, unicode.BOMOverride(transform.Nop))
	data, err := io.ReadAll(io.LimitReader(decoded, maxFile+1))
	if err != nil {
		return "", err
	}
	if len(data) > maxFile {
		return "", fmt.Errorf("it is larger than %d MiB", maxFile>>20)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), nil
}
