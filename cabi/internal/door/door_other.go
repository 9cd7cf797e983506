//go:build !amd64

package door

func serve(*door) {}
