package front

import (
	"testing"
	"time"
)

func TestConnectTimeout(t *testing.T) {
	if got := connectTimeout(nil); got != 3*time.Minute {
		t.Errorf("with no hint it is %v", got)
	}
	for text, want := range map[string]time.Duration{"5": 5 * time.Second, " 0.5": time.Second / 2, "0": 0, "-1": 3 * time.Minute, "soon": 3 * time.Minute} {
		hints := new(info)
		hints.set("timeout", text)
		if got := connectTimeout(hints); got != want {
			t.Errorf("with %q it is %v, want %v", text, got, want)
		}
	}
}
