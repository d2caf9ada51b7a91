// Package broker runs the embedded broker of the demo and the tests.
//
// It is a stand-in: franz-go's kfake, which speaks Kafka's protocol from one
// process on loopback, with no replication and no authentication. Production
// runs Apache Kafka.
package broker

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Config sets up a Broker.
type Config struct {
	// Dir keeps topics, records and committed offsets. Each write is on disk
	// before it is acknowledged. With no Dir they are kept in memory only.
	Dir string
	// Port is the loopback port to listen on; 0 picks a free one.
	Port int
}

// Broker is a running embedded broker. It never creates a topic on first use.
type Broker struct {
	cluster  *kfake.Cluster
	listener *listener
	close    sync.Once
}

// Start loads what Dir holds, even after a crash, and returns once the broker
// accepts connections.
func Start(config Config) (*Broker, error) {
	var b Broker
	options := []kfake.Opt{kfake.NumBrokers(1), kfake.Ports(config.Port), kfake.ListenFn(func(network, address string) (_ net.Listener, err error) {
		b.listener, err = listen(network, address)
		return b.listener, err
	})}
	if config.Dir != "" {
		if err := trimTornCommit(filepath.Join(config.Dir, "groups.log")); err != nil {
			return nil, fmt.Errorf("start the embedded broker: %w", err)
		}
		options = append(options, kfake.DataDir(config.Dir), kfake.SyncWrites(), kfake.BrokerConfigs(map[string]string{
			// Every request waits while the log of offsets is compacted, so keep it short.
			"state.log.compact.bytes": "262144",
			// Loading reads each segment into memory whole.
			"log.segment.bytes": "16777216",
		}))
		defer debug.FreeOSMemory() // Only an index of the batches stays.
	}
	var err error
	if b.cluster, err = kfake.NewCluster(options...); err != nil {
		return nil, fmt.Errorf("start the embedded broker: %w", err)
	}
	return &b, nil
}

// Addr returns the host:port that clients dial.
func (b *Broker) Addr() string { return b.listener.Addr().String() }

// Dial connects a client in the broker's own process through memory, whatever the address.
// The protocol and the syncs are the same as on the port.
func (b *Broker) Dial(ctx context.Context, _, _ string) (net.Conn, error) {
	return b.listener.dial(ctx)
}

// Close stops the broker. It may be called more than once, and never fails.
func (b *Broker) Close() error {
	b.close.Do(b.cluster.Close)
	return nil
}

// trimTornCommit cuts a half-written entry off kfake's log of offsets. kfake
// skips one but appends after it, so the next crash would lose every commit made
// since. An entry is a length, a checksum and that many bytes.
func trimTornCommit(path string) error {
	log, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	const header = 8
	table, rest := crc32.MakeTable(crc32.Castagnoli), log
	for len(rest) >= header {
		end := header + int64(binary.LittleEndian.Uint32(rest))
		if end == header || end > int64(len(rest)) ||
			crc32.Checksum(rest[header:end], table) != binary.LittleEndian.Uint32(rest[4:]) {
			break
		}
		rest = rest[end:]
	}
	return os.Truncate(path, int64(len(log)-len(rest)))
}
