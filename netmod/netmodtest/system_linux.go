package netmodtest

import "golang.org/x/sys/unix"

const closeOnExec, hugePages = unix.SOCK_CLOEXEC, unix.MADV_HUGEPAGE
