package abi

import "testing"

func TestOneRanksBadArgumentFailsAFileCallOnAll(t *testing.T) {
	pass(t, nil, job(3, build(t, "file_errors"), t.TempDir())...)
}
