package main

import (
	"regexp"
	"strings"
	"testing"
)

func TestReport(t *testing.T) {
	for _, c := range []struct {
		about, name, value string
		wantError          string
		want               []string
	}{
		{about: "a named netmod", name: "METHANE_NETMOD", value: "tcp", want: []string{
			`netmod +tcp, because it was asked for by name`, `METHANE_NETMOD +"tcp"`, `METHANE_SHM +\(1\)`, `(?m)^  ucx +\S`,
			`METHANE_TUNE_PACK_TRIAL_PERIOD +2048 +64 to \d+\n`,
		}},
		{about: "a named interface", name: "METHANE_IFACE", value: "lo", want: []string{`address +127\.0\.0\.1, because METHANE_IFACE`}},
		{about: "an unknown netmod", name: "METHANE_NETMOD", value: "quadrics", wantError: "METHANE_NETMOD can be", want: []string{"Settings"}},
		{about: "an unknown interface", name: "METHANE_IFACE", value: "nowhere0", wantError: `"lo"`},
	} {
		t.Run(c.about, func(t *testing.T) {
			t.Setenv("METHANE_NETMOD", "tcp")
			t.Setenv("METHANE_SHM", "")
			t.Setenv(c.name, c.value)
			var out strings.Builder
			err := report(&out)
			if (err != nil) != (c.wantError != "") || err != nil && !strings.Contains(err.Error(), c.wantError) {
				t.Errorf("got the error %v, want %q", err, c.wantError)
			}
			for _, pattern := range c.want {
				if !regexp.MustCompile(pattern).MatchString(out.String()) {
					t.Errorf("no %s in:\n%s", pattern, &out)
				}
			}
		})
	}
}
