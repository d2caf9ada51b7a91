package service

import (
	"net"
	"net/http"
	"sync/atomic"
)

// maxConnections is how many are kept alive. Each takes about 20 KiB while it is idle.
const maxConnections = 4000

// limitConnections has server hang up after each answer while more than limit are open.
// Refusing to accept them would lock out the health checks too.
func limitConnections(server *http.Server, limit int64) {
	var open atomic.Int64
	server.ConnState = func(_ net.Conn, state http.ConnState) {
		switch state {
		case http.StateNew:
			open.Add(1)
		case http.StateClosed, http.StateHijacked:
			open.Add(-1)
		default:
		}
	}
	next := server.Handler
	server.Handler = http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if open.Load() > limit {
			w.Header().Set("Connection", "close")
		}
		next.ServeHTTP(w, r)
	})
}
