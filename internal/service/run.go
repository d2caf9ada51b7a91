package service

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/backstep/backstep/internal/api"
	"github.com/backstep/backstep/pkg/kafka"
	"github.com/backstep/backstep/pkg/saga"
)

// Host is a running service, as its routes and loops see it.
type Host[S any] struct {
	*Server
	*saga.Runtime[S]
	Name    string
	Pool    *pgxpool.Pool
	Cluster kafka.Cluster
	Metrics *Metrics

	subscriber *kafka.Subscriber
	closers    []func()
	loops      []func(context.Context)
	tracing    tracing
	// decided, if set, hears of each case that a person has closed.
	decided func(context.Context, saga.Case)
	// Describe, if set, adds what is particular to the service to its status.
	Describe func(context.Context, *api.Status) error
}

// Go runs loop from when the tables exist until the service stops. Call it before then.
func (h *Host[S]) Go(loop func(context.Context)) { h.loops = append(h.loops, loop) }

// OnClose calls release once the loops have ended, or the start has failed.
func (h *Host[S]) OnClose(release func()) { h.closers = append(h.closers, release) }

// Run serves a saga service until ctx ends, then drains. It waits for PostgreSQL
// and Kafka by itself. mount adds the service's own routes and loops.
func Run[S any](ctx context.Context, config Config, service saga.Service[S], mount func(*Host[S]) error) error {
	if config.Listener != nil {
		defer config.Listener.Close()
	}
	host, closeHost, err := open(ctx, config, service)
	if err != nil {
		return err
	}
	defer closeHost()
	host.mountShared()
	if err := mount(host); err != nil {
		return err
	}
	if config.Listener == nil {
		if config.Listener, err = new(net.ListenConfig).Listen(ctx, "tcp", config.Listen); err != nil {
			return fmt.Errorf("%w; choose another address with --listen", err)
		}
	}
	host.Logger.Info("serving", "address", config.Listener.Addr().String())
	return host.serve(ctx, config.Listener)
}

func open[S any](ctx context.Context, config Config, service saga.Service[S]) (host *Host[S], closeHost func(), err error) {
	host = &Host[S]{Name: service.Table.Service.Name}
	logger, err := config.NewLogger()
	if err != nil {
		return nil, nil, err
	}
	known, err := config.Tokens.callers(config.ProviderKey)
	if err = errors.Join(err, config.Timing.check()); err != nil {
		return nil, nil, err
	}
	host.Server = newServer(host.Name, known, logger.With("service", host.Name))
	if host.Cluster, err = config.Kafka.Cluster(); err != nil {
		return nil, nil, err
	}
	publisher, err := kafka.NewPublisher(kafka.PublisherConfig{Cluster: host.Cluster})
	if err != nil {
		return nil, nil, err
	}
	if host.Pool, err = openPool(ctx, config); err != nil {
		return nil, nil, err
	}
	closeHost = func() {
		for _, release := range host.closers {
			release()
		}
		_ = publisher.Close() // The relay has stopped, so nothing is in flight.
		host.Pool.Close()
		host.tracing.stop(ctx)
	}
	if host.tracing, err = startTracing(ctx, host.Name); err != nil {
		closeHost()
		return nil, nil, err
	}
	host.subscriber, err = kafka.NewSubscriber(kafka.SubscriberConfig{
		Cluster: host.Cluster, Group: config.Kafka.Group(host.Name), MaxInFlight: 2048, Bundle: 512, OnGap: host.reportGap, Logger: host.Logger,
	})
	if err != nil {
		closeHost()
		return nil, nil, err
	}
	host.closers = append(host.closers, func() { _ = host.subscriber.Close() }) // In case the runtime never runs.
	host.Metrics = newMetrics(host.Name, host.Logger)
	host.Runtime, err = saga.New(saga.Config{
		DB: host.Pool, Publisher: publisher, Subscriber: host.subscriber, Prefix: config.Kafka.Prefix,
		Retries: config.Timing.retries(), InboxRetention: config.InboxRetention, Logger: logger,
		SubjectKey: "order_id", Tracer: host.tracing.tracer(),
	}, timeCalls(host.Metrics, service))
	if err != nil {
		closeHost()
		return nil, nil, err
	}
	host.started = host.Started()
	return host, closeHost, nil
}

// NewLogger returns the Logger that is set, or else one that writes JSON lines to standard error.
func (c Config) NewLogger() (*slog.Logger, error) {
	if c.Logger != nil {
		return c.Logger, nil
	}
	var level slog.Level
	if err := level.UnmarshalText([]byte(c.LogLevel)); err != nil {
		return nil, fmt.Errorf("--log-level must be debug, info, warn or error, not %q", c.LogLevel)
	}
	return slog.New(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: level})), nil
}

func openPool(ctx context.Context, config Config) (*pgxpool.Pool, error) {
	url, err := Secret(config.DatabaseURL, config.DatabaseURLFile)
	if err != nil {
		return nil, err
	}
	if url == "" {
		return nil, errors.New("no database is set; give --database-url or BACKSTEP_DATABASE_URL")
	}
	settings, err := pgxpool.ParseConfig(url)
	if err != nil {
		return nil, errors.New("the database URL is not valid; it looks like postgres://USER:PASSWORD@HOST:5432/NAME") // The cause may quote it.
	}
	// Requests use at most maxQueries, which leaves the runtime the rest. It opens one of its share outside the pool.
	settings.MaxConns = max(settings.MaxConns, maxQueries+6) - 1
	settings.PingTimeout = 2 * time.Second
	if settings.ConnConfig.ConnectTimeout == 0 {
		settings.ConnConfig.ConnectTimeout = 5 * time.Second
	}
	// A replica that freezes, or whose machine vanishes in the middle of a batch, must not keep its locks.
	settings.ConnConfig.RuntimeParams["tcp_keepalives_idle"] = "4"
	settings.ConnConfig.RuntimeParams["tcp_keepalives_interval"] = "2"
	settings.ConnConfig.RuntimeParams["tcp_user_timeout"] = "8000"
	settings.ConnConfig.RuntimeParams["idle_in_transaction_session_timeout"] = "5000"
	settings.ConnConfig.RuntimeParams["plan_cache_mode"] = "force_custom_plan"
	return pgxpool.NewWithConfig(context.WithoutCancel(ctx), settings)
}

// serve stops in the order that loses nothing: requests first, then the runtime that they use.
func (h *Host[S]) serve(ctx context.Context, listener net.Listener) error {
	server := &http.Server{
		Handler:  h.tracing.handler(h.Metrics.timeRequests(h.Server)),
		ErrorLog: slog.NewLogLogger(h.Logger.Handler(), slog.LevelWarn), MaxHeaderBytes: 32 << 10,
		ReadHeaderTimeout: 10 * time.Second, ReadTimeout: 30 * time.Second, WriteTimeout: api.MaxWait + time.Minute, IdleTimeout: 2 * time.Minute,
	}
	limitConnections(server, maxConnections)
	running, stopRuntime := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRuntime()
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return h.Run(running) })
	group.Go(func() error {
		if err := server.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
			return err
		}
		return nil
	})
	for _, loop := range h.loops {
		group.Go(func() error {
			select {
			case <-h.started:
				loop(ctx)
			case <-ctx.Done():
			}
			return nil
		})
	}
	<-ctx.Done()
	h.EndWaits()
	grace, cancel := context.WithTimeout(running, 10*time.Second)
	defer cancel()
	if server.Shutdown(grace) != nil {
		_ = server.Close() // Their clients send them again, with the same keys.
	}
	stopRuntime()
	return group.Wait()
}

func (h *Host[S]) reportGap(ctx context.Context, gap kafka.Gap) error {
	return h.Report(ctx, "gap "+gap.String(), "", saga.Problem{
		Kind: api.CaseLogGap, Actions: []string{api.ActionAccept},
		Cause: gap.String() + "; unfinished orders will meet their deadlines, and `backstep audit` shows what else was lost",
	})
}

// Defaults fills the zero fields of a service's Config from their variables and defaults.
func Defaults[C any](config *C) error { return kong.ApplyDefaults(config) }

// Main is the whole of a service's own main function.
func Main[C any](run func(context.Context, C) error) {
	var config C
	command := kong.Parse(&config)
	PaceCollector()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, config)
	stop()
	command.FatalIfErrorf(err)
}
