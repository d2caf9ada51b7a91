package orders

import (
	"context"
	"encoding/base64"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/cenkalti/backoff/v4"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/prometheus/client_golang/prometheus"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"github.com/backstep/backstep/internal/bell"
	"github.com/backstep/backstep/internal/service"
	"github.com/backstep/backstep/pkg/kafka"
)

// WebhookSettings say where the shop hears of its orders. Without a URL, webhooks are off.
type WebhookSettings struct {
	URL        string        `name:"webhook-url" env:"BACKSTEP_WEBHOOK_URL" help:"Where to send webhooks. Empty means that none is sent."`
	Secret     string        `name:"webhook-secret" env:"BACKSTEP_WEBHOOK_SECRET" help:"The signing secret: whsec_ and 24 to 64 random bytes in base64."`
	SecretFile string        `name:"webhook-secret-file" env:"BACKSTEP_WEBHOOK_SECRET_FILE" help:"A file that holds the secret."`
	Attempts   int           `name:"webhook-attempts" env:"BACKSTEP_WEBHOOK_ATTEMPTS" default:"25" help:"Attempts at one webhook before a case opens."`
	Pause      time.Duration `name:"webhook-pause" env:"BACKSTEP_WEBHOOK_PAUSE" default:"5s" help:"The first pause between attempts. It doubles each time, up to 6 hours."`
}

// signer checks the settings. Its errors quote neither the URL nor the secret.
func (s WebhookSettings) signer() (*standardwebhooks.Webhook, error) {
	if address, err := url.Parse(s.URL); err != nil || address.Host == "" || address.Scheme != "https" && address.Scheme != "http" {
		return nil, errors.New("--webhook-url is not valid; it looks like https://shop.example/hooks/backstep")
	}
	if s.Attempts < 1 || s.Pause <= 0 {
		return nil, errors.New("--webhook-attempts and --webhook-pause must be above 0")
	}
	secret, err := service.Secret(s.Secret, s.SecretFile)
	if err != nil {
		return nil, err
	}
	key, err := base64.StdEncoding.DecodeString(strings.TrimPrefix(secret, "whsec_"))
	if err != nil || len(key) < 24 || len(key) > 64 {
		return nil, errors.New("--webhook-url needs --webhook-secret or --webhook-secret-file, with 24 to 64 bytes in base64; " +
			`make one with: echo "whsec_$(openssl rand -base64 32)"`)
	}
	return standardwebhooks.NewWebhookRaw(key)
}

// webhooks tells the shop of what the topics say. It has a consumer group and
// database connections of its own, so that no order ever waits for it.
type webhooks struct {
	host     *service.Host[Order]
	settings WebhookSettings
	kafka    service.Kafka
	signer   *standardwebhooks.Webhook
	client   *http.Client
	// startedAt is before this process took any order.
	startedAt time.Time

	db         *pgxpool.Pool
	subscriber *kafka.Subscriber
	// stored wakes the sender.
	stored   bell.Bell
	attempts *prometheus.CounterVec
}

var (
	webhooksWaiting = service.Metric("webhooks_waiting", "Webhooks that are neither delivered nor given up, counted up to 100,000.")
	webhookLag      = service.Metric("webhook_lag_records", "Records that this replica has yet to read for webhooks.")
)

// mountWebhooks does nothing while they are off.
func mountWebhooks(ctx context.Context, host *service.Host[Order], config Config) (err error) {
	if config.Webhook.URL == "" {
		return nil
	}
	transport := http.DefaultTransport.(*http.Transport).Clone()
	transport.MaxIdleConnsPerHost = webhookBatch
	w := &webhooks{
		host: host, settings: config.Webhook, kafka: config.Kafka, startedAt: time.Now().Truncate(time.Millisecond), stored: bell.New(),
		client: &http.Client{
			Transport: transport, Timeout: webhookTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		attempts: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "backstep_webhook_attempts_total", Help: "Attempts to deliver a webhook.",
		}, []string{"result"}),
	}
	if w.signer, err = config.Webhook.signer(); err != nil {
		return err
	}
	pool := host.Pool.Config()
	pool.MaxConns, pool.MinConns = 3, 0
	if w.db, err = pgxpool.NewWithConfig(ctx, pool); err != nil {
		return err
	}
	w.subscriber, err = kafka.NewSubscriber(kafka.SubscriberConfig{
		Cluster: host.Cluster, Group: config.Kafka.Group("orders-webhooks"), Logger: host.Logger,
	})
	if err != nil {
		w.db.Close()
		return err
	}
	host.Metrics.MustRegister(w.attempts)
	host.Metrics.AtScrape(w.sample)
	host.Go(w.run)
	host.OnClose(func() {
		_ = w.subscriber.Close() // It reports nothing.
		w.db.Close()
		transport.CloseIdleConnections()
	})
	return nil
}

func (w *webhooks) run(ctx context.Context) {
	var since time.Time
	if !w.persist(ctx, func() (err error) { since, err = w.moveHorizon(ctx); return err }) {
		return
	}
	var running sync.WaitGroup
	running.Go(func() { w.collect(ctx, since) })
	running.Go(func() { w.send(ctx) })
	running.Go(func() { w.tidy(ctx) })
	running.Wait()
}

// persist waits out an outage of the database. It is false if ctx ends first.
func (w *webhooks) persist(ctx context.Context, try func() error) bool {
	policy := backoff.NewExponentialBackOff(backoff.WithMaxInterval(5*time.Second), backoff.WithMaxElapsedTime(0))
	return backoff.RetryNotify(try, backoff.WithContext(policy, ctx), func(err error, pause time.Duration) {
		w.host.Logger.Warn("webhooks are waiting for the database", "error", err, "pause", pause)
	}) == nil
}

func (w *webhooks) sample(ctx context.Context, sample service.Sample) error {
	sample(webhookLag, prometheus.GaugeValue, float64(w.subscriber.Lag()))
	var waiting float64
	err := w.db.QueryRow(ctx, `SELECT count(*) FROM (SELECT FROM webhooks WHERE due_at IS NOT NULL LIMIT 100000) waiting`).Scan(&waiting)
	if err == nil {
		sample(webhooksWaiting, prometheus.GaugeValue, waiting)
	}
	return err
}
