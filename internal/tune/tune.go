// Package tune holds every threshold of the runtime, each with its reason.
//
// The environment overrides one without a rebuild: METHANE_TUNE_SPIN_TIME=1ms sets the
// threshold named SPIN_TIME. The environment is read once, when the process starts. A value that
// cannot be used leaves the default in place, and [Err] then keeps the process from opening MPI.
package tune

import (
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

var (
	settings []Setting
	badValue error
)

// Settings lists the thresholds.
func Settings() []Setting { return settings }

// Err names the variables whose values cannot be used, and those that name no threshold.
func Err() error { return badValue }

// init runs after every threshold has been defined.
func init() {
	for _, entry := range os.Environ() {
		variable, text, _ := strings.Cut(entry, "=")
		defined := slices.ContainsFunc(settings, func(s Setting) bool { return s.Variable == variable })
		if strings.HasPrefix(variable, prefix) && text != "" && !defined {
			badValue = errors.Join(badValue, fmt.Errorf("%s names no threshold; mpiinfo lists them", variable))
		}
	}
}

// local defines a threshold that each process may have a value of its own for.
func local[T int | time.Duration](name string, value, least, most T) T {
	return define(name, value, least, most, false)
}

// shared defines a threshold on which processes must agree.
func shared[T int | time.Duration](name string, value, least, most T) T {
	return define(name, value, least, most, true)
}

func define[T int | time.Duration](name string, value, least, most T, shared bool) T {
	variable := prefix + name
	if text := os.Getenv(variable); text != "" {
		given, err := parse[T](text)
		if err == nil && least <= given && given <= most {
			value = given
		} else {
			badValue = errors.Join(badValue,
				fmt.Errorf("%s is %q, and must be from %v to %v", variable, text, least, most))
		}
	}
	settings = append(settings, Setting{variable, fmt.Sprint(value), fmt.Sprint(least), fmt.Sprint(most), shared})
	return value
}

func parse[T int | time.Duration](text string) (T, error) {
	if _, isTime := any(T(0)).(time.Duration); isTime {
		duration, err := time.ParseDuration(text)
		return T(duration), err
	}
	number, err := strconv.Atoi(text)
	return T(number), err
}
