// Package tune holds every threshold of the runtime, each with its reason.
//
// The environment overrides one without a rebuild: METHANE_TUNE_SPIN_TIME=1ms sets the
// threshold named SPIN_TIME. The environment is read once, when the process starts.
package tune

import (
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"
)

// A Setting describes a threshold.
type Setting struct {
	Variable string // in the environment
	Value    string
	// Shared says that processes choose a protocol or a layout by it, and so must have the same value.
	Shared bool
}

var (
	settings []Setting
	badValue error
)

// Settings lists the thresholds.
func Settings() []Setting { return settings }

// Err names the variables whose values cannot be used.
func Err() error { return badValue }

// local defines a threshold that each process may have a value of its own for.
func local[T int | time.Duration](name string, value, least, most T) T {
	return define(name, value, least, most, false)
}

// shared defines a threshold on which processes must agree.
func shared[T int | time.Duration](name string, value, least, most T) T {
	return define(name, value, least, most, true)
}

func define[T int | time.Duration](name string, value, least, most T, shared bool) T {
	variable := "METHANE_TUNE_" + name
	if text := os.Getenv(variable); text != "" {
		given, err := parse[T](text)
		if err == nil && least <= given && given <= most {
			value = given
		} else {
			badValue = errors.Join(badValue, fmt.Errorf("%s is %q, and must be from %v to %v", variable, text, least, most))
		}
	}
	settings = append(settings, Setting{variable, fmt.Sprint(value), shared})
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
