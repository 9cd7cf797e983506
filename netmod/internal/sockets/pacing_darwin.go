package sockets

// AvoidPacing has nothing to do on this system.
func AvoidPacing(int) {}
