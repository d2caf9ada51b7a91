// Package service is the process around a saga runtime that orders, payments and
// inventory share: settings, tokens, the HTTP server, and the routes that all three have.
package service

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"strings"
	"time"

	"github.com/segmentio/kafka-go/sasl/scram"

	"github.com/backstep/backstep/pkg/kafka"
	"github.com/backstep/backstep/pkg/saga"
)

// Config is what every service needs. The tags make it flags and variables. A
// field left zero takes its variable, or else its default.
type Config struct {
	Listen          string `env:"BACKSTEP_LISTEN" default:"127.0.0.1:${port}" help:"The address of the HTTP API."`
	DatabaseURL     string `env:"BACKSTEP_${name}_DATABASE_URL,BACKSTEP_DATABASE_URL" help:"The service's own PostgreSQL database."`
	DatabaseURLFile string `env:"BACKSTEP_DATABASE_URL_FILE" help:"A file that holds the database URL."`
	Kafka           Kafka  `embed:""`
	Tokens          Tokens `embed:""`
	Timing          Timing `embed:""`

	InboxRetention time.Duration `env:"BACKSTEP_INBOX_RETENTION" default:"10m" help:"How long the inbox keeps an event's id. Older duplicates are stopped by the order's state."`
	LogLevel       string        `env:"BACKSTEP_LOG_LEVEL" default:"info" help:"debug, info, warn or error. debug logs each step."`
	// ProviderKey lets every service refuse the demo's tokens beside real money.
	ProviderKey string `env:"BACKSTEP_STRIPE_KEY" hidden:""`

	// Listener, if set, is served instead of Listen.
	Listener net.Listener `kong:"-"`
	// Logger, if set, is used instead of JSON lines on standard error.
	Logger *slog.Logger `kong:"-"`
}

// Kafka says where the brokers are and how to sign in.
type Kafka struct {
	Brokers      []string `name:"kafka-brokers" env:"BACKSTEP_KAFKA_BROKERS" help:"Kafka's host:port addresses."`
	TLS          bool     `name:"kafka-tls" env:"BACKSTEP_KAFKA_TLS" help:"Use TLS, trusting the system's authorities."`
	CAFile       string   `name:"kafka-ca-file" env:"BACKSTEP_KAFKA_CA_FILE" help:"Use TLS, trusting the authorities in this PEM file."`
	Username     string   `name:"kafka-username" env:"BACKSTEP_KAFKA_USERNAME" help:"Sign in with SCRAM-SHA-512 as this principal."`
	Password     string   `name:"kafka-password" env:"BACKSTEP_KAFKA_PASSWORD" help:"The principal's password."`
	PasswordFile string   `name:"kafka-password-file" env:"BACKSTEP_KAFKA_PASSWORD_FILE" help:"A file that holds the password."`
	Prefix       string   `env:"BACKSTEP_PREFIX" default:"backstep" help:"Starts the names of the topics and the consumer groups."`

	// Dial, if set, opens the connections instead of TCP.
	Dial func(ctx context.Context, network, address string) (net.Conn, error) `kong:"-"`
}

// Group returns the consumer group of the named service.
func (k Kafka) Group(service string) string { return k.Prefix + "-" + service }

// Cluster reads the files that the settings name.
func (k Kafka) Cluster() (kafka.Cluster, error) {
	cluster := kafka.Cluster{Brokers: k.Brokers, Dial: k.Dial}
	if len(k.Brokers) == 0 {
		return cluster, errors.New("no Kafka brokers are set; give --kafka-brokers or BACKSTEP_KAFKA_BROKERS")
	}
	if k.TLS || k.CAFile != "" {
		cluster.TLS = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if k.CAFile != "" {
		authorities, err := os.ReadFile(k.CAFile)
		if err != nil {
			return cluster, fmt.Errorf("read --kafka-ca-file: %w", err)
		}
		if cluster.TLS.RootCAs = x509.NewCertPool(); !cluster.TLS.RootCAs.AppendCertsFromPEM(authorities) {
			return cluster, fmt.Errorf("%s holds no PEM certificate", k.CAFile)
		}
	}
	if k.Username == "" {
		return cluster, nil
	}
	password, err := Secret(k.Password, k.PasswordFile)
	if err != nil {
		return cluster, err
	}
	if cluster.SASL, err = scram.Mechanism(scram.SHA512, k.Username, password); err != nil {
		return cluster, errors.New("the Kafka username or password has a character that SCRAM forbids") // The cause quotes the password.
	}
	return cluster, nil
}

// Secret returns the contents of file, without the space around them, or value if no file is named.
func Secret(value, file string) (string, error) {
	if file == "" {
		return value, nil
	}
	contents, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("read a secret: %w", err)
	}
	return strings.TrimSpace(strings.TrimPrefix(string(contents), "\ufeff")), nil
}

// Timing is the deadlines of the whole saga. Every service takes all of them, so
// that each can check that they nest; give all three the same values.
type Timing struct {
	RetryAttempts int           `env:"BACKSTEP_RETRY_ATTEMPTS" default:"8" help:"Provider calls that may fail in one step before a case opens."`
	RetryPause    time.Duration `env:"BACKSTEP_RETRY_PAUSE" default:"200ms" help:"The first pause before a retry. It doubles each time."`
	RetryMaxPause time.Duration `env:"BACKSTEP_RETRY_MAX_PAUSE" default:"10s" help:"The longest pause before a retry."`
	HoldDeadline  time.Duration `env:"BACKSTEP_HOLD_DEADLINE" default:"15m" help:"How long stock is held for a capture."`
	OrderDeadline time.Duration `env:"BACKSTEP_ORDER_DEADLINE" default:"20m" help:"How long an order has to be confirmed."`
	OfferDeadline time.Duration `env:"BACKSTEP_OFFER_DEADLINE" default:"24h" help:"How long a customer has to answer an offer of substitutes."`
	UndoDeadline  time.Duration `env:"BACKSTEP_UNDO_DEADLINE" default:"30m" help:"How long an undo may take before a case opens."`
}

// cardHold is less than the shortest time for which a card network keeps an online authorization.
const cardHold = 4 * 24 * time.Hour

func (t Timing) retries() saga.Retries {
	return saga.Retries{Attempts: t.RetryAttempts, Pause: t.RetryPause, MaxPause: t.RetryMaxPause}
}

func (t Timing) check() error {
	if t.RetryAttempts < 1 || t.RetryAttempts > 1000 || min(t.RetryPause, t.RetryMaxPause, t.OfferDeadline, t.UndoDeadline) <= 0 {
		return errors.New("--retry-attempts must be from 1 to 1000, and every pause and deadline above 0")
	}
	switch retries := t.retries().Budget(); {
	case retries >= t.HoldDeadline:
		return fmt.Errorf("deadlines must nest: retries can take %v, which is not within --hold-deadline %v; "+
			"lower --retry-attempts or --retry-pause, or raise the hold", retries, t.HoldDeadline)
	case t.HoldDeadline >= t.OrderDeadline:
		return fmt.Errorf("deadlines must nest: --hold-deadline %v is not within --order-deadline %v", t.HoldDeadline, t.OrderDeadline)
	case t.OrderDeadline > cardHold-t.OfferDeadline:
		return fmt.Errorf("deadlines must nest: --order-deadline and --offer-deadline add up to more than %v, "+
			"after which a card's authorization may lapse", cardHold)
	default:
		return nil
	}
}
