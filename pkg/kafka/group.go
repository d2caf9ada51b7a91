package kafka

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	kafkago "github.com/segmentio/kafka-go"
)

const (
	commitInterval = 200 * time.Millisecond
	// topicPoll is how often a missing topic or cluster is looked for.
	topicPoll = 250 * time.Millisecond
	// leaveTimeout bounds a goodbye to a broker that does not answer.
	leaveTimeout = drainTimeout + 2*time.Second
)

// consume is a member of the group, for the topics that exist, until ctx ends.
// Joining with a missing topic would leave the whole group without partitions,
// and would ask the broker to create it.
func (s *Subscriber) consume(ctx context.Context, subscriptions map[string]*subscription) {
	wanted := slices.Sorted(maps.Keys(subscriptions))
	trouble := troubleLog{logger: s.config.Logger, activity: "finding topics in Kafka"}
	for ctx.Err() == nil {
		topics, err := s.link.existing(ctx, wanted)
		if ctx.Err() != nil {
			return
		}
		trouble.report(err)
		if len(topics) == 0 {
			pause(ctx, topicPoll)
			continue
		}
		membership, leave := context.WithCancel(ctx)
		var watcher sync.WaitGroup
		if len(topics) < len(wanted) {
			watcher.Go(func() {
				defer leave()
				for pause(membership, topicPoll) {
					if now, _ := s.link.existing(membership, wanted); len(now) > len(topics) {
						return
					}
				}
			})
		}
		s.participate(membership, topics, subscriptions)
		leave()
		watcher.Wait()
	}
}

// participate works through the group's generations until ctx ends or one of
// topics disappears.
func (s *Subscriber) participate(ctx context.Context, topics []string, subscriptions map[string]*subscription) {
	lifetime, hangUp := context.WithCancel(context.Background())
	defer hangUp()
	defer context.AfterFunc(ctx, func() {
		pause(lifetime, leaveTimeout)
		hangUp()
	})()
	cluster := s.config.Cluster
	group, err := kafkago.NewConsumerGroup(kafkago.ConsumerGroupConfig{
		ID:      s.config.Group,
		Topics:  topics,
		Brokers: cluster.Brokers,
		Dialer: &kafkago.Dialer{
			ClientID: clientID, Timeout: dialTimeout, DialFunc: cluster.dialWithin(lifetime),
			TLS: cluster.TLS, SASLMechanism: cluster.SASL,
		},
		GroupBalancers:        []kafkago.GroupBalancer{sortedRange{}},
		StartOffset:           kafkago.FirstOffset,
		WatchPartitionChanges: true,
		SessionTimeout:        6 * time.Second, // The least that brokers allow.
		HeartbeatInterval:     time.Second,
		RebalanceTimeout:      10 * time.Second,
		JoinGroupBackoff:      topicPoll,
	})
	if err != nil {
		s.setMembership(nil, err)
		pause(ctx, time.Second)
		return
	}
	defer func() {
		s.setMembership(nil, nil)
		_ = group.Close() // It always returns nil.
	}()

	trouble := troubleLog{logger: s.config.Logger, activity: "joining the consumer group"}
	for {
		generation, err := group.Next(ctx)
		switch {
		case ctx.Err() != nil:
			return
		case errors.Is(err, kafkago.RebalanceInProgress):
			continue
		case err != nil:
			trouble.report(err)
			s.setMembership(nil, err)
			continue
		}
		trouble.report(nil)
		s.setMembership(topics, nil)
		// Start holds the next generation back until this one has committed.
		finished := make(chan struct{})
		generation.Start(func(generationContext context.Context) {
			defer close(finished)
			work, stop := context.WithCancel(ctx)
			defer stop()
			defer context.AfterFunc(generationContext, stop)()
			s.work(work, generation, subscriptions)
		})
		<-finished
		if _, err := s.link.existing(ctx, topics); errors.Is(err, kafkago.UnknownTopicOrPartition) {
			return
		}
	}
}

// work reads, delivers and commits one generation's partitions until ctx ends.
// The broker refuses a commit from a past generation, so a member that wakes
// from a freeze cannot move an offset back.
func (s *Subscriber) work(ctx context.Context, generation *kafkago.Generation, subscriptions map[string]*subscription) {
	windows := map[string]*window{}
	var workers sync.WaitGroup
	for topic, assignments := range generation.Assignments {
		if len(assignments) == 0 {
			continue
		}
		partitions := make([]*partition, len(assignments))
		for i, assigned := range assignments {
			offset := max(assigned.Offset, 0)
			partitions[i] = &partition{number: int32(assigned.ID), position: offset, committed: offset}
		}
		w := newWindow(ctx, partitions, s.config.MaxBytes, s.config.MaxInFlight)
		windows[topic] = w
		r := &reader{config: &s.config, topic: topic, window: w}
		d := &dispatcher{config: &s.config, subscription: subscriptions[topic], window: w, abandoned: make(chan struct{})}
		workers.Go(func() { r.run(ctx) })
		workers.Go(func() { d.run(ctx) })
	}
	s.windows.Store(&windows)

	trouble := troubleLog{logger: s.config.Logger, activity: "committing offsets"}
	for pause(ctx, commitInterval) {
		trouble.report(commit(generation, windows))
	}
	workers.Wait()
	if err := commit(generation, windows); err != nil {
		s.config.Logger.Info("the last offsets were not committed, so some messages will be delivered again", "error", err)
	}
}

func commit(generation *kafkago.Generation, windows map[string]*window) error {
	offsets := map[string]map[int]int64{}
	for topic, w := range windows {
		if moved := w.uncommitted(); moved != nil {
			offsets[topic] = moved
		}
	}
	if err := generation.CommitOffsets(offsets); err != nil {
		return err
	}
	for topic, moved := range offsets {
		windows[topic].markCommitted(moved)
	}
	return nil
}

// sortedRange is the range assignment. kafka-go's own takes partitions in the
// broker's order, which differs by topic and would split a key between members.
type sortedRange struct{ kafkago.RangeGroupBalancer }

func (r sortedRange) AssignGroups(members []kafkago.GroupMember, partitions []kafkago.Partition) kafkago.GroupMemberAssignments {
	slices.SortFunc(partitions, func(a, b kafkago.Partition) int { return cmp.Compare(a.ID, b.ID) })
	return r.RangeGroupBalancer.AssignGroups(members, partitions)
}

// A troubleLog reports a loop's failures without flooding the log: the first,
// then one every half minute, then the recovery.
type troubleLog struct {
	logger   *slog.Logger
	activity string
	reported time.Time
}

func (t *troubleLog) report(err error) {
	switch {
	case err == nil && !t.reported.IsZero():
		t.logger.Info(t.activity + " works again")
		t.reported = time.Time{}
	case err != nil && time.Since(t.reported) > 30*time.Second:
		t.logger.Warn(t.activity+" failed; retrying", "error", err)
		t.reported = time.Now()
	}
}
