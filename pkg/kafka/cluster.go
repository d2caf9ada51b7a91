package kafka

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v4"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/metadata"
	"github.com/segmentio/kafka-go/sasl"
)

const (
	clientID       = "backstep"
	dialTimeout    = 3 * time.Second
	requestTimeout = 5 * time.Second
)

// ErrClosed is returned by a Publisher or a Subscriber after Close.
var ErrClosed = errors.New("kafka: already closed")

// Cluster says where a Kafka cluster is and how to sign in to it.
type Cluster struct {
	// Brokers lists host:port addresses. One that answers is enough.
	Brokers []string
	// TLS encrypts every connection. Nil means plaintext.
	TLS *tls.Config
	// SASL authenticates every connection. Nil means anonymous.
	SASL sasl.Mechanism
	// Dial opens every connection, beneath TLS, as for a tunnel. Nil means TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Client returns a kafka-go client for tools that need more than publishing
// and subscribing. It connects on first use, and release closes its
// connections.
func (c Cluster) Client() (client *kafkago.Client, release func()) {
	l := c.link()
	return l.Client, l.close
}

func (c Cluster) validate() error {
	if len(c.Brokers) == 0 {
		return errors.New("kafka: no brokers are set; give at least one as host:port")
	}
	for _, address := range c.Brokers {
		if _, port, err := net.SplitHostPort(address); err != nil || port == "" {
			return fmt.Errorf("kafka: broker address %q is not valid; write it as host:port", address)
		}
	}
	return nil
}

// A link is a pool of connections to a cluster, with a cache of its layout.
type link struct {
	*kafkago.Client
	transport *kafkago.Transport
	hangUp    context.CancelFunc
}

func (c Cluster) link() *link {
	lifetime, hangUp := context.WithCancel(context.Background())
	transport := &kafkago.Transport{
		Dial:        c.dialWithin(lifetime),
		DialTimeout: dialTimeout,
		ClientID:    clientID,
		TLS:         c.TLS,
		SASL:        c.SASL,
		Context:     lifetime,
	}
	client := &kafkago.Client{Addr: kafkago.TCP(c.Brokers...), Transport: transport, Timeout: 2 * requestTimeout}
	return &link{Client: client, transport: transport, hangUp: hangUp}
}

// forget drops the cached layout, which kafka-go would go on trusting for
// seconds after a leader has moved. Requests under way are not disturbed.
func (l *link) forget() { l.transport.CloseIdleConnections() }

// close also breaks off the requests under way.
func (l *link) close() {
	l.hangUp()
	l.forget()
}

func (l *link) roundTrip(ctx context.Context, request protocol.Message) (protocol.Message, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return l.transport.RoundTrip(ctx, l.Addr, request)
}

// partitions returns the cached partitions of topic, in order.
func (l *link) partitions(ctx context.Context, topic string) ([]metadata.ResponsePartition, error) {
	response, err := l.transport.RoundTrip(ctx, l.Addr, &metadata.Request{TopicNames: []string{topic}})
	if err != nil {
		return nil, err
	}
	found := response.(*metadata.Response).Topics[0]
	return found.Partitions, topicError(found)
}

// existing asks a broker, not the cache, which of topics can be used, and
// returns them in order. Its error names the others.
func (l *link) existing(ctx context.Context, topics []string) ([]string, error) {
	exchange := &freshMetadata{Request: metadata.Request{TopicNames: topics}}
	_, err := l.roundTrip(ctx, exchange)
	if err != nil {
		l.forget()
		return nil, fmt.Errorf("cannot reach Kafka at %s: %w", l.Addr, err)
	}
	var usable []string
	for _, topic := range exchange.response.Topics {
		if problem := topicError(topic); problem != nil {
			err = errors.Join(err, problem)
		} else {
			usable = append(usable, topic.Name)
		}
	}
	slices.Sort(usable)
	return usable, err
}

func topicError(topic metadata.ResponseTopic) error {
	switch code := kafkago.Error(topic.ErrorCode); {
	case code == 0 && len(topic.Partitions) > 0:
		return nil
	case code == 0, code == kafkago.UnknownTopicOrPartition:
		return fmt.Errorf("topic %q is missing; create it, or let this principal describe it: %w",
			topic.Name, kafkago.UnknownTopicOrPartition)
	default:
		return fmt.Errorf("topic %q: %w", topic.Name, code)
	}
}

// freshMetadata is a metadata exchange in a type that kafka-go's transport does
// not recognize. It would answer from memory, even with every broker down.
type freshMetadata struct {
	metadata.Request
	response *metadata.Response
}

func (*freshMetadata) Required(map[protocol.ApiKey]int16) bool { return true }

func (f *freshMetadata) RawExchange(connection io.ReadWriter) (protocol.Message, error) {
	response, err := connection.(*protocol.Conn).RoundTrip(&f.Request)
	f.response, _ = response.(*metadata.Response)
	return f, err
}

// dialWithin returns a dial function whose connections end with lifetime.
// kafka-go cannot otherwise be stopped while it waits for a broker.
func (c Cluster) dialWithin(lifetime context.Context) func(context.Context, string, string) (net.Conn, error) {
	dial := c.Dial
	if dial == nil {
		dial = new(net.Dialer).DialContext
	}
	return func(ctx context.Context, network, address string) (net.Conn, error) {
		ctx, cancel := context.WithTimeout(ctx, dialTimeout)
		defer cancel()
		defer context.AfterFunc(lifetime, cancel)()
		connection, err := dial(ctx, network, address)
		if err != nil {
			return nil, err
		}
		detach := context.AfterFunc(lifetime, func() { _ = connection.Close() })
		return boundConnection{Conn: connection, detach: detach}, nil
	}
}

type boundConnection struct {
	net.Conn
	detach func() bool
}

func (c boundConnection) Close() error {
	c.detach()
	return c.Conn.Close()
}

// newBackoff returns a policy that never gives up.
func newBackoff(first, longest time.Duration) backoff.BackOff {
	return backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(first), backoff.WithMaxInterval(longest), backoff.WithMaxElapsedTime(0))
}

// pause waits for d, and reports whether ctx lasted that long.
func pause(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// retry repeats attempt, on a fresh view of the cluster, until it succeeds, a
// broker refuses for good or ctx ends. The error keeps the last real cause.
func (l *link) retry(ctx context.Context, attempt func() error) error {
	var policy backoff.BackOff
	var cause error
	for ctx.Err() == nil {
		err := attempt()
		if err == nil {
			return nil
		}
		l.forget()
		var refusal kafkago.Error
		if errors.As(err, &refusal) && !refusal.Temporary() && refusal != kafkago.BrokerNotAvailable {
			return err
		}
		if policy == nil {
			policy = newBackoff(10*time.Millisecond, 250*time.Millisecond)
		}
		if cause == nil || ctx.Err() == nil {
			cause = err
		}
		pause(ctx, policy.NextBackOff())
	}
	if cause == nil || errors.Is(cause, ctx.Err()) {
		return context.Cause(ctx)
	}
	return fmt.Errorf("%w (gave up: %w)", cause, context.Cause(ctx))
}
