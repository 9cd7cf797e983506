package netmodtest

const closeOnExec, hugePages = 0, 0
