package broker

import (
	"context"
	"net"
)

// listener accepts connections from a port, and pipes from within the process.
type listener struct {
	net.Listener
	arrivals chan net.Conn
	// closed ends when the port does.
	closed chan struct{}
}

func listen(network, address string) (*listener, error) {
	port, err := net.Listen(network, address)
	if err != nil {
		return nil, err
	}
	l := &listener{Listener: port, arrivals: make(chan net.Conn), closed: make(chan struct{})}
	go func() {
		defer close(l.closed)
		for connection, err := port.Accept(); err == nil; connection, err = port.Accept() {
			l.arrivals <- connection // The broker goes on accepting until closed ends.
		}
	}()
	return l, nil
}

func (l *listener) Accept() (net.Conn, error) {
	select {
	case connection := <-l.arrivals:
		return connection, nil
	case <-l.closed:
		return nil, net.ErrClosed
	}
}

func (l *listener) dial(ctx context.Context) (net.Conn, error) {
	client, server := net.Pipe()
	select {
	case l.arrivals <- server:
		return client, nil
	case <-l.closed:
		return nil, net.ErrClosed
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
