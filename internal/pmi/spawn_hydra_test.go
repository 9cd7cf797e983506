package pmi

import (
	"context"
	"os/exec"
	"strings"
	"testing"
	"time"
)

func TestHydrasShellTakesTheUsersTextAsText(t *testing.T) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	const text = "it's $HOME `id`\n\"*\" \\"
	script, err := startScript(Cmd{
		Path: "/bin/sh", Args: []string{"-c", `printf '%s|' "$_V1" "$@"`, "-", text, ""},
		Dir: "/", Env: []string{"_V1=" + text, "old.name=kept"},
	}, []string{"old.name=kept"})
	if err != nil {
		t.Fatal(err)
	}
	if got, err := exec.CommandContext(ctx, "/bin/sh", "-c", script).Output(); err != nil || string(got) != text+"|"+text+"||" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestVariableThatHydrasShellCannotSetIsRefused(t *testing.T) {
	for _, name := range []string{"a.b", "1st", "a-", "a b"} {
		if _, err := startScript(Cmd{Env: []string{name + "=1"}}, nil); err == nil || !strings.Contains(err.Error(), name) {
			t.Errorf("%q gave %v", name, err)
		}
	}
}
