package abi

import "fmt"

// A Class is an MPI error class, or a code that the program has added.
type Class int32

var texts = [...]string{
	Success:                 "no error",
	ErrBuffer:               "invalid buffer",
	ErrCount:                "invalid count",
	ErrType:                 "invalid datatype",
	ErrTag:                  "invalid tag",
	ErrComm:                 "invalid communicator",
	ErrRank:                 "invalid rank",
	ErrRequest:              "invalid request",
	ErrRoot:                 "invalid root",
	ErrGroup:                "invalid group",
	ErrOp:                   "invalid operation",
	ErrTopology:             "invalid topology",
	ErrDims:                 "invalid dimensions",
	ErrArg:                  "invalid argument",
	ErrUnknown:              "unknown error",
	ErrTruncate:             "message truncated",
	ErrOther:                "operation failed",
	ErrIntern:               "internal error",
	ErrPending:              "request still pending",
	ErrInStatus:             "a status holds the error",
	ErrAccess:               "permission denied",
	ErrAmode:                "invalid access mode",
	ErrAssert:               "invalid assertion",
	ErrBadFile:              "invalid file name",
	ErrBase:                 "invalid base address",
	ErrConversion:           "data conversion failed",
	ErrDisp:                 "invalid displacement",
	ErrDupDatarep:           "data representation already defined",
	ErrFileExists:           "file exists",
	ErrFileInUse:            "file in use",
	ErrFile:                 "invalid file handle",
	ErrInfoKey:              "invalid info key",
	ErrInfoNokey:            "no such info key",
	ErrInfoValue:            "invalid info value",
	ErrInfo:                 "invalid info object",
	ErrIo:                   "input or output failed",
	ErrKeyval:               "invalid attribute key",
	ErrLocktype:             "invalid lock type",
	ErrName:                 "name not published",
	ErrNoMem:                "out of memory",
	ErrNotSame:              "ranks disagree",
	ErrNoSpace:              "no space left",
	ErrNoSuchFile:           "no such file",
	ErrPort:                 "invalid port",
	ErrQuota:                "quota exceeded",
	ErrReadOnly:             "read-only file",
	ErrRmaAttach:            "memory cannot be attached",
	ErrRmaConflict:          "conflicting accesses to a window",
	ErrRmaRange:             "access outside the window",
	ErrRmaShared:            "memory cannot be shared",
	ErrRmaSync:              "wrong synchronization of a window",
	ErrService:              "invalid service name",
	ErrSize:                 "invalid size",
	ErrSpawn:                "spawn failed",
	ErrUnsupportedDatarep:   "unsupported data representation",
	ErrUnsupportedOperation: "unsupported operation",
	ErrWin:                  "invalid window",
	ErrRmaFlavor:            "wrong flavor of window",
	ErrProcAborted:          "process failed",
	ErrValueTooLarge:        "value too large",
	ErrSession:              "invalid session",
	ErrErrhandler:           "invalid error handler",
	ErrAbi:                  "ABI mismatch",
}

// Standard reports whether the standard defines c.
func (c Class) Standard() bool {
	return uint(c) < uint(len(texts)) || c.OfTools() || c == ErrLastcode
}

// OfTools reports whether c belongs to the tools interface, which has no error handlers.
func (c Class) OfTools() bool { return c >= TErrCannotInit && c <= TErrPvarNoAtomic }

func (c Class) Error() string {
	if uint(c) < uint(len(texts)) {
		return texts[c]
	}
	return fmt.Sprintf("error code %d", int(c))
}

// Errorf returns an error of this class, with a detail in the form of [fmt.Errorf].
func (c Class) Errorf(format string, args ...any) error {
	return fmt.Errorf("%w: %w", c, fmt.Errorf(format, args...))
}

// Err returns nil for Success, and otherwise c.
func (c Class) Err() error {
	if c == Success {
		return nil
	}
	return c
}
