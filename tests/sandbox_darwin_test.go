package tests

import "testing"

func inSandbox(t *testing.T, _ []string, _ ...string) *process {
	t.Skip("a sandbox is made of Linux's namespaces")
	return nil
}
