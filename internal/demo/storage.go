package demo

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	kafkago "github.com/segmentio/kafka-go"

	"github.com/backstep/backstep/internal/broker"
	"github.com/backstep/backstep/internal/postgres"
	"github.com/backstep/backstep/pkg/events/shop"
	"github.com/backstep/backstep/pkg/kafka"
)

const notOursRemedy = "the demo uses only what it made itself; choose other names with --prefix, or give the --dir of the demo that made it"

// placement describes where the data is kept. Databases, topics and ledger make sense only
// together, so a folder keeps the placement that it began with.
func (c Config) placement() string {
	flags := "--prefix " + c.Prefix
	if len(c.Kafka) > 0 {
		flags += " --kafka BROKERS"
	}
	if c.Postgres != "" {
		flags += " --postgres URL"
	}
	return flags
}

// startStorage starts whichever of Kafka and PostgreSQL the demo brings itself, then makes the
// topics and databases. It creates nothing until it knows that no name belongs to someone else.
func (d *Demo) startStorage(ctx context.Context) error {
	d.Cluster = kafka.Cluster{Brokers: d.config.Kafka}
	if len(d.config.Kafka) == 0 {
		embedded, err := broker.Start(broker.Config{Dir: d.folder.path("kafka"), Port: d.config.port(kafkaPort)})
		if err != nil {
			return explainPort(err, "Kafka", kafkaPort)
		}
		d.onStop(embedded.Close)
		d.Cluster = kafka.Cluster{Brokers: []string{embedded.Addr()}, Dial: embedded.Dial}
	}
	d.KafkaBrokers = strings.Join(d.Cluster.Brokers, ",")
	topics, replicas, err := d.planTopics(ctx)
	if err != nil {
		return err
	}

	admin := d.config.Postgres
	if admin == "" {
		if d.Postgres, err = postgres.Start(ctx, postgres.Config{Dir: d.folder.path("postgres"), Logger: d.config.Logger}); err != nil {
			return err
		}
		d.onStop(d.Postgres.Stop)
		admin = d.Postgres.URL()
	}
	urls := map[string]*string{"orders": &d.OrdersDatabaseURL, "payments": &d.PaymentsDatabaseURL, "inventory": &d.InventoryDatabaseURL}
	for service := range urls {
		if err := d.database(service).Check(ctx, admin); errors.Is(err, postgres.ErrNotOurs) {
			return fmt.Errorf("%w; %s", err, notOursRemedy)
		} else if err != nil {
			return err
		}
	}
	for service, url := range urls {
		if *url, err = d.database(service).Ensure(ctx, admin); err != nil {
			return err
		}
	}
	// The embedded broker syncs partitions one after another, so more would only be slower.
	return kafka.EnsureTopics(ctx, d.Cluster, 1, replicas, topics...)
}

func (d *Demo) database(service string) postgres.Database {
	return postgres.Database{
		Name: d.Prefix + "_" + service, Password: d.folder.Passwords[service], Mark: "Made by backstep demo " + d.folder.ID,
	}
}

// planTopics returns the topics to make. Kafka cannot label a topic, so on a cluster that is
// not the demo's own, an empty topic named after this demo comes first and marks the others.
func (d *Demo) planTopics(ctx context.Context) (topics []string, replicas int, err error) {
	topics = shop.Topics(d.Prefix)
	if len(d.config.Kafka) == 0 {
		return topics, 1, nil
	}
	admin, release := d.Cluster.Client()
	defer release()
	layout, err := admin.Metadata(ctx, &kafkago.MetadataRequest{})
	if err != nil {
		return nil, 0, fmt.Errorf("reach Kafka at %s: %w; check --kafka", d.KafkaBrokers, err)
	}
	exists := func(name string) bool {
		return slices.ContainsFunc(layout.Topics, func(topic kafkago.Topic) bool { return topic.Name == name })
	}
	mark := d.Prefix + ".made-by-demo-" + d.folder.ID
	if taken := slices.IndexFunc(topics, exists); taken >= 0 && !exists(mark) {
		return nil, 0, fmt.Errorf("topic %q: it exists and was made by someone else; %s", topics[taken], notOursRemedy)
	}
	return append([]string{mark}, topics...), min(len(layout.Brokers), 3), nil
}
