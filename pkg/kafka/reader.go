package kafka

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

// A Gap is a place where a partition no longer holds the offset that its group
// was to read next.
//
// When From is less than To, the records from From up to To were deleted
// unread. A group with no offset yet wants 0, so it too learns of a deleted
// start. When From is greater, the log has lost its end or was recreated, and
// is read again from its start: the one case in which an offset moves back.
type Gap struct {
	Topic     string
	Partition int
	// From is the offset that was wanted.
	From int64
	// To is the oldest offset that exists, where reading resumes.
	To int64
}

// String says what was lost, for a log or an operator.
func (g Gap) String() string {
	if g.From < g.To {
		return fmt.Sprintf("offsets %d to %d of %s partition %d were deleted before they were read",
			g.From, g.To-1, g.Topic, g.Partition)
	}
	return fmt.Sprintf("%s partition %d now ends before offset %d, so it has lost records; reading it again from %d",
		g.Topic, g.Partition, g.From, g.To)
}

// A reader fills one topic's window for one generation of the group.
type reader struct {
	config   *SubscriberConfig
	topic    string
	window   *window
	fetchers sync.WaitGroup
}

func (r *reader) run(ctx context.Context) {
	r.fetchers.Go(func() { r.follow(ctx, slices.Clone(r.window.partitions)) })
	r.watchEnds(ctx)
	r.fetchers.Wait()
}

// follow fetches partitions until ctx ends. It keeps those that share a leader
// and hands the rest to other fetchers, so a dead broker delays only its own.
func (r *reader) follow(ctx context.Context, partitions []*partition) {
	l := r.config.Cluster.link()
	defer l.close()
	policy := newBackoff(20*time.Millisecond, time.Second)
	trouble := troubleLog{logger: r.config.Logger.With("topic", r.topic), activity: "reading from Kafka"}
	var buffer []byte
	for {
		var err error
		partitions, err = r.keepOneLeader(ctx, l, partitions)
		for err == nil {
			if buffer, err = r.fetch(ctx, l, partitions, buffer); err == nil {
				policy.Reset()
				trouble.report(nil)
			}
			runtime.Gosched() // What has arrived goes on its way before the next request does.
			// The broker fills a response in order, so each takes its turn first.
			first := partitions[0]
			partitions[copy(partitions, partitions[1:])] = first
		}
		if ctx.Err() != nil {
			return
		}
		trouble.report(err)
		l.forget()
		pause(ctx, policy.NextBackOff())
	}
}

func (r *reader) keepOneLeader(ctx context.Context, l *link, partitions []*partition) ([]*partition, error) {
	layout, err := l.partitions(ctx, r.topic)
	if err != nil {
		return partitions, err
	}
	leaders := make(map[int32]int32, len(layout))
	for _, p := range layout {
		leaders[p.PartitionIndex] = p.LeaderID
	}
	var kept, others []*partition
	for _, p := range partitions {
		if leaders[p.number] == leaders[partitions[0].number] {
			kept = append(kept, p)
		} else {
			others = append(others, p)
		}
	}
	if len(others) > 0 {
		r.fetchers.Go(func() { r.follow(ctx, others) })
	}
	return kept, nil
}

// fetch makes one request. A partition's error does not hold up the others.
func (r *reader) fetch(ctx context.Context, l *link, partitions []*partition, buffer []byte) ([]byte, error) {
	results, buffer, err := l.fetch(ctx, r.topic, partitions, buffer)
	for _, result := range results {
		i := slices.IndexFunc(partitions, func(p *partition) bool { return p.number == result.partition })
		if i < 0 {
			continue
		}
		if problem := r.accept(ctx, l, partitions[i], result); problem != nil {
			err = errors.Join(err, fmt.Errorf("partition %d: %w", result.partition, problem))
		}
	}
	return buffer, errors.Join(err, ctx.Err())
}

func (r *reader) accept(ctx context.Context, l *link, p *partition, result fetched) error {
	if result.refusal == kafkago.OffsetOutOfRange {
		return r.crossGap(ctx, l, p)
	}
	if result.refusal != 0 {
		return result.refusal
	}
	r.window.sawEnd(p, result.end)
	for data, rest := cutBatch(result.batches); data != nil; data, rest = cutBatch(rest) {
		b, err := decodeBatch(data, p.position)
		if err != nil {
			return err
		}
		if b.next > p.position && !r.window.add(p, b) {
			break
		}
	}
	return nil
}

func (r *reader) crossGap(ctx context.Context, l *link, p *partition) error {
	start, end, err := l.bounds(ctx, r.topic, p.number)
	if err != nil {
		return err
	}
	if start <= p.position && p.position <= end {
		return kafkago.OffsetNotAvailable // A new leader has caught up since.
	}
	gap := Gap{Topic: r.topic, Partition: int(p.number), From: p.position, To: start}
	if r.config.OnGap != nil {
		if err := r.config.OnGap(ctx, gap); err != nil {
			return fmt.Errorf("%s, and OnGap failed: %w", gap, err)
		}
	}
	r.config.Logger.Error("Kafka has lost records", "gap", gap.String())
	r.window.add(p, batch{next: start})
	return nil
}

// watchEnds keeps the lag true while a full window holds back the fetches that
// would otherwise report each partition's end.
func (r *reader) watchEnds(ctx context.Context) {
	l := r.config.Cluster.link()
	defer l.close()
	for pause(ctx, 2*time.Second) {
		if !r.window.full() {
			l.forget()
			continue
		}
		for _, p := range r.window.partitions {
			if _, end, err := l.bounds(ctx, r.topic, p.number); err == nil {
				r.window.sawEnd(p, end)
			}
		}
	}
}
