package control

import "net"

// ListenAsNextRelease authenticates one caller with a newer wire version, and returns what came of it.
func ListenAsNextRelease(secret Secret) (<-chan error, error) {
	listener, err := net.Listen("unix", socketPath(secret.socketName()))
	if err != nil {
		return nil, err
	}
	result := make(chan error, 1)
	go func() {
		defer listener.Close()
		socket, err := listener.Accept()
		if err == nil {
			defer socket.Close()
			err = authenticateCaller(socket, secret, terms{version: WireVersion + 1}, func() {})
		}
		result <- err
	}()
	return result, nil
}
