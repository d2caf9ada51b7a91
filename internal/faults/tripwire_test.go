//go:build unix

package faults

import (
	"bytes"
	"encoding/binary"
	"maps"
	"net"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/backstep/backstep/internal/fleet"
)

// point is a moment in one step of a service.
type point struct {
	side   side
	effect effect
	step   string
}

func (p point) String() string { return string(p.side) + " " + string(p.effect) + " " + p.step }

// side says whether the peer never gets the request, or carries it out while the replica never hears so.
type side string

const (
	before side = "before"
	after  side = "after"
)

// tripwire is a proxy on every link from one replica. At a point that it is armed
// for, it calls strike and breaks that connection. It then lies slack until reset.
type tripwire struct {
	mutex  sync.Mutex
	strike func()
	// seen has every point that the replica has passed, and armed those still to trip at.
	seen, armed map[point]bool
	sprung      bool
	// heard are the steps whose offsets are not committed yet.
	heard []string
	// tripped gets a value after each strike.
	tripped chan struct{}
}

// tripwires has a tripwire for each replica of a fleet.
type tripwires map[*fleet.Replica]*tripwire

func startWired(t *testing.T, config fleet.Config) (*fleet.Fleet, tripwires) {
	wires := tripwires{}
	config.Route = func(replica *fleet.Replica, peer fleet.Peer, address string) string {
		if wires[replica] == nil {
			wires[replica] = &tripwire{seen: map[point]bool{}, armed: map[point]bool{}, tripped: make(chan struct{}, 1)}
		}
		return wires[replica].listen(t, peer, address)
	}
	return fleet.Start(t, config), wires
}

func (w *tripwire) arm(strike func(), points ...point) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.strike = strike
	clear(w.armed)
	for _, p := range points {
		w.armed[p] = true
	}
}

func (w *tripwire) reset() {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	w.sprung, w.heard = false, nil
}

// points returns those that were seen, and those that have yet to trip.
func (w *tripwire) points() (seen, armed []point) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	return slices.Collect(maps.Keys(w.seen)), slices.Collect(maps.Keys(w.armed))
}

// inspect returns where a request is to trip, if anywhere. One request can carry many steps.
func (w *tripwire) inspect(peer fleet.Peer, sent []byte) (at side, strike func()) {
	w.mutex.Lock()
	defer w.mutex.Unlock()
	var does effect
	var steps, heard []string
	switch {
	case peer == fleet.Database:
		does = commit
		steps, heard = committedSteps(sent)
		w.heard = append(w.heard, heard...)
	case peer == fleet.Provider:
		does, steps = providerCall, calledProvider(sent)
	case isOffsetCommit(sent):
		does, steps, w.heard = offsetCommit, w.heard, nil
	default:
		does, steps = publish, publishedEvents(sent)
	}
	for _, each := range []side{before, after} {
		for _, step := range steps {
			p := point{each, does, step}
			if w.seen[p] = true; w.armed[p] && (!w.sprung || at == each) {
				at, w.sprung = each, true
				delete(w.armed, p)
			}
		}
	}
	return at, w.strike
}

func (w *tripwire) listen(t *testing.T, peer fleet.Peer, upstream string) (address string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			replica, err := listener.Accept()
			if err != nil {
				return
			}
			go w.relay(peer, replica, upstream)
		}
	}()
	return listener.Addr().String()
}

func (w *tripwire) relay(peer fleet.Peer, replica net.Conn, upstream string) {
	defer replica.Close() //nolint:errcheck // Breaking it is the point.
	server, err := net.Dial("tcp", upstream)
	if err != nil {
		return
	}
	defer server.Close() //nolint:errcheck // The same.
	// due is the strike that comes with the answer, or when the connection ends.
	var due atomic.Pointer[func()]
	go func() {
		pipe(server, replica, func(sent []byte) bool {
			at, strike := w.inspect(peer, sent)
			if at != "" {
				due.Store(&strike)
			}
			return at != before
		})
		_ = server.Close()
	}()
	// The broker gives its own address in its answers, and the replica must come back here instead.
	theirs, ours := kafkaAddress(server.RemoteAddr()), kafkaAddress(replica.LocalAddr())
	pipe(replica, server, func(answer []byte) bool {
		if peer == fleet.Kafka {
			copy(answer, bytes.ReplaceAll(answer, theirs, ours))
		}
		return due.Load() == nil || peer == fleet.Database && !bytes.Contains(answer, transactionEnded)
	})
	if strike := due.Load(); strike != nil {
		(*strike)()
		w.tripped <- struct{}{}
	}
}

// transactionEnded is PostgreSQL's ReadyForQuery, with no transaction open.
var transactionEnded = []byte("Z\x00\x00\x00\x05I")

// pipe copies until either end closes, or pass refuses what was read.
func pipe(to, from net.Conn, pass func([]byte) bool) {
	buffer := make([]byte, 256<<10)
	for {
		n, err := from.Read(buffer)
		if err != nil || !pass(buffer[:n]) {
			return
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			return
		}
	}
}

func kafkaAddress(address net.Addr) []byte {
	tcp := address.(*net.TCPAddr)
	return binary.BigEndian.AppendUint32([]byte(tcp.IP.String()), uint32(tcp.Port))
}
