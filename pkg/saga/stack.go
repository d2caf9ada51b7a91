package saga

import "runtime"

// growStack gives a new goroutine its stack at once. Left to itself, the stack would
// double deep inside a decoder, where moving its frames costs more than the decoding.
//
//go:noinline
func growStack() {
	var room [4096]byte
	runtime.KeepAlive(&room)
}
