// Package hosts reads lists of hosts, in the notations of the common MPI
// launchers and batch systems, and places ranks on them.
package hosts

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"unicode"

	"github.com/methane/methane/internal/pmi"
)

// An Entry is one mention of a host.
type Entry struct {
	Name  string
	User  string // to log in as, or ""
	Port  int    // of its ssh server, or 0
	Slots int    // how many consecutive ranks it takes
	Max   int    // how many it may ever have, or 0
}

// String returns the entry as [ParseList] reads it, which has no Port or Max.
func (e Entry) String() string {
	// Package net is not used here, since it would link mpiexec to the C library.
	text := fmt.Sprintf("%s:%d", e.Name, e.Slots)
	if strings.Contains(e.Name, ":") {
		text = fmt.Sprintf("[%s]:%d", e.Name, e.Slots)
	}
	if e.User != "" {
		text = e.User + "@" + text
	}
	return text
}

// ParseList reads hosts as a command line gives them: "a:2,b".
func ParseList(lists ...string) ([]Entry, error) {
	var entries []Entry
	for word := range strings.FieldsSeq(strings.ReplaceAll(strings.Join(lists, " "), ",", " ")) {
		entry, err := parseHost(word)
		if err != nil {
			return nil, err
		}
		entry.Slots = max(entry.Slots, 1)
		entries = append(entries, entry)
	}
	if len(entries) == 0 {
		return nil, errors.New("the list of hosts is empty")
	}
	return entries, nil
}

// parseLines gives parse the words of each line that has any.
func parseLines(text string, parse func(words []string) (Entry, error)) ([]Entry, error) {
	var entries []Entry
	for i, line := range strings.Split(text, "\n") {
		line, _, _ = strings.Cut(line, "#")
		words := strings.Fields(closeUp(closeUp(line, "="), ":"))
		if len(words) == 0 {
			continue
		}
		entry, err := parse(words)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", i+1, err)
		}
		entries = append(entries, entry)
	}
	if len(entries) == 0 {
		return nil, errors.New("it names no host")
	}
	return entries, nil
}

// closeUp removes the space around each sep.
func closeUp(line, sep string) string {
	parts := strings.Split(line, sep)
	for i, part := range parts {
		parts[i] = strings.TrimSpace(part)
	}
	return strings.Join(parts, sep)
}

func parseLine(words []string) (Entry, error) {
	entry, err := parseHost(words[0])
	for _, word := range words[1:] {
		if err != nil {
			break
		}
		switch key, value, _ := strings.Cut(word, "="); strings.ToLower(key) {
		case "slots", "cpu", "count":
			entry.Slots, err = parseCount(key, value)
		case "max_slots", "max-slots":
			entry.Max, err = parseCount(key, value)
		case "port":
			entry.Port, err = parseCount(key, value)
		case "user", "username":
			entry.User, err = value, checkName("user", value)
		case "binding", "ifhn": // -bind-to and METHANE_IFACE do their jobs
		default:
			err = fmt.Errorf("unexpected %.40q after the host: "+
				"write one host on a line, as host, host:N or host slots=N", word)
		}
	}
	if entry.Slots == 0 {
		entry.Slots = max(entry.Max, 1)
	}
	if err == nil && entry.Max != 0 && entry.Slots > entry.Max {
		err = fmt.Errorf("%d slots is more than max_slots=%d", entry.Slots, entry.Max)
	}
	return entry, err
}

// parseHost reads [user@]host[:slots][:adapter[:port]]. Slots is 0 if not given.
func parseHost(word string) (entry Entry, err error) {
	if user, rest, ok := strings.Cut(word, "@"); ok {
		if err := checkName("user", user); err != nil {
			return entry, err
		}
		entry.User = user
		word = rest
	}
	if checkAddress(word) == nil {
		entry.Name = word
		return entry, nil
	}
	fields := strings.Split(word, ":")
	if address, rest, ok := strings.Cut(word, "]"); ok && word[0] == '[' {
		fields = strings.Split(rest, ":")
		fields[0] = address[1:] + fields[0]
		err = checkAddress(fields[0])
	} else {
		err = checkName("host", fields[0])
	}
	if err != nil {
		return entry, err
	}
	entry.Name = fields[0]
	fields = fields[1:]
	if len(fields) > 0 && !isAdapter(fields[0]) {
		if entry.Slots, err = parseCount("the number of slots", fields[0]); err != nil {
			return entry, err
		}
		fields = fields[1:]
	}
	if len(fields) > 2 || len(fields) > 0 && !isAdapter(fields[0]) {
		return entry, fmt.Errorf("%.40q is not of the form host[:slots][:adapter[:port]]", word)
	}
	return entry, nil
}

func checkAddress(text string) error {
	address, err := netip.ParseAddr(text)
	if err == nil && address.Zone() != "" {
		err = checkName("zone", address.Zone())
	}
	return err
}

// isAdapter reports whether s looks like mlx5_0, which MVAPICH allows after a host.
func isAdapter(s string) bool {
	return s != "" && unicode.IsLetter(rune(s[0])) && unicode.IsDigit(rune(s[len(s)-1]))
}

// checkName refuses, among other things, whatever ssh could take for an option.
func checkName(what, name string) error {
	const allowed = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_."
	if name == "" || len(name) > 255 || name[0] == '-' || strings.Trim(name, allowed) != "" {
		return fmt.Errorf("%.40q is not a %s name", name, what)
	}
	return nil
}

func parseCount(what, text string) (int, error) {
	n, err := strconv.Atoi(text)
	if err != nil || n < 1 || n > pmi.MaxRanks {
		return 0, fmt.Errorf("%s is %.40q; it must be a whole number from 1 to %d", what, text, pmi.MaxRanks)
	}
	return n, nil
}
