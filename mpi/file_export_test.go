package mpi

// RevokeFile does to a file what the failure of another call would.
func RevokeFile[T any](f *File[T], cause error) { f.file.Comm().Revoke(cause) }
