// Package tune holds every threshold of the runtime, each with its reason.
//
// The environment overrides one without a rebuild: METHANE_TUNE_SPIN_TIME=1ms sets the
// threshold named SPIN_TIME. The environment is read once, when the process starts. A value that
// cannot be used leaves the default in place, and [Err] then keeps the process from opening MPI.
package tune

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"
)

const prefix = "METHANE_TUNE_"

// A Setting describes a threshold.
type Setting struct {
	Variable string // in the environment
	Value    string
	// The bounds within which the runtime gives right answers, if not quick ones.
	Least, Most string
	// Shared says that processes choose a protocol or a layout by it, and so must have the same value.
	Shared bool
}

// A threshold is a Setting that has not been put into words, which would slow every start.
type threshold struct {
	name               string
	value, least, most int64
	isTime, shared     bool
}

func (t threshold) format(n int64) string {
	if t.isTime {
		return time.Duration(n).String()
	}
	return strconv.FormatInt(n, 10)
}

var (
	thresholds = make([]threshold, 0, 160) // growing would touch a fresh page at each step
	badValue   error
)

// Settings lists the thresholds.
func Settings() (all []Setting) {
	for _, t := range thresholds {
		all = append(all, Setting{prefix + t.name, t.format(t.value), t.format(t.least), t.format(t.most), t.shared})
	}
	return all
}

// Shared encodes the thresholds on which processes must agree. Which those are, and their order,
// is part of the wire version.
func Shared() (values []byte) {
	for _, t := range thresholds {
		if t.shared {
			values = binary.BigEndian.AppendUint64(values, uint64(t.value))
		}
	}
	return values
}

// CompareShared takes the results of [Shared] in this process and in a peer, and names their first difference.
func CompareShared(ours, theirs []byte) error {
	for _, t := range thresholds {
		if !t.shared {
			continue
		}
		here, there := int64(binary.BigEndian.Uint64(ours)), int64(binary.BigEndian.Uint64(theirs))
		if here != there {
			return fmt.Errorf("%s is %s in this process and %s in its peer: give both the same value",
				prefix+t.name, t.format(here), t.format(there))
		}
		ours, theirs = ours[8:], theirs[8:]
	}
	return nil
}

// Err names the variables whose values cannot be used, and those that name no threshold.
func Err() error { return badValue }

// init runs after every threshold has been defined.
func init() {
	for _, entry := range os.Environ() {
		variable, text, _ := strings.Cut(entry, "=")
		defines := func(t threshold) bool { return prefix+t.name == variable }
		if strings.HasPrefix(variable, prefix) && text != "" && !slices.ContainsFunc(thresholds, defines) {
			badValue = errors.Join(badValue, fmt.Errorf("%s names no threshold; mpiinfo lists them", variable))
		}
	}
}

// shared defines a threshold on which processes must agree.
func shared[T int | time.Duration](name string, value, least, most T) T {
	value = local(name, value, least, most)
	thresholds[len(thresholds)-1].shared = true
	return value
}

// local defines a threshold that each process may have a value of its own for.
func local[T int | time.Duration](name string, value, least, most T) T {
	variable := prefix + name
	if text := os.Getenv(variable); text != "" {
		given, form, err := parse[T](text)
		if err == nil && least <= given && given <= most {
			value = given
		} else {
			err = fmt.Errorf("%s is %q, and must be %s from %v to %v", variable, text, form, least, most)
			badValue = errors.Join(badValue, err)
		}
	}
	_, isTime := any(value).(time.Duration)
	thresholds = append(thresholds, threshold{name, int64(value), int64(least), int64(most), isTime, false})
	return value
}

// parse also says how such a value is written.
func parse[T int | time.Duration](text string) (value T, form string, err error) {
	if _, isTime := any(value).(time.Duration); isTime {
		duration, err := time.ParseDuration(text)
		return T(duration), "a time with its unit,", err
	}
	number, err := strconv.Atoi(text)
	return T(number), "a whole number", err
}
