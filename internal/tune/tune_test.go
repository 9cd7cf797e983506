package tune

import (
	"strings"
	"testing"
	"time"
)

func TestAVariableOverridesAThresholdOnlyWithinItsBounds(t *testing.T) {
	defer func(kept []threshold, err error) { thresholds, badValue = kept, err }(thresholds, badValue)
	for _, c := range []struct {
		text  string
		count int
		time  time.Duration
		bad   int // of the two
	}{
		{"", 5, 5 * time.Second, 0},
		{"2", 2, 5 * time.Second, 1},
		{"9", 9, 5 * time.Second, 1},
		{"9s", 5, 9 * time.Second, 1},
		{"1", 5, 5 * time.Second, 2},
		{"10", 5, 5 * time.Second, 2},
		{"1ms", 5, 5 * time.Second, 2},
		{"many", 5, 5 * time.Second, 2},
	} {
		badValue = nil
		t.Setenv(prefix+"EXAMPLE", c.text)
		count, duration := local("EXAMPLE", 5, 2, 9), shared("EXAMPLE", 5*time.Second, 2*time.Second, 9*time.Second)
		bad := 0
		if Err() != nil {
			bad = strings.Count(Err().Error(), prefix+"EXAMPLE")
		}
		if count != c.count || duration != c.time || bad != c.bad {
			t.Errorf("%q gives %d and %v, with the error %v", c.text, count, duration, Err())
		}
	}
}

func TestEachThresholdHasItsOwnNameAndADefaultWithinItsBounds(t *testing.T) {
	number := func(text string) int64 {
		if count, _, err := parse[int](text); err == nil {
			return int64(count)
		}
		duration, _, err := parse[time.Duration](text)
		if err != nil {
			t.Fatal(err)
		}
		return int64(duration)
	}
	seen := map[string]bool{}
	for _, s := range Settings() {
		if seen[s.Variable] || number(s.Value) < number(s.Least) || number(s.Value) > number(s.Most) {
			t.Errorf("%+v is defined twice, or is out of its bounds", s)
		}
		seen[s.Variable] = true
	}
}
