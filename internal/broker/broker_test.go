package broker_test

import (
	"bufio"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/ThreeDotsLabs/watermill/message"
	kafkago "github.com/segmentio/kafka-go"
	"github.com/stretchr/testify/require"

	"github.com/backstep/backstep/internal/broker"
	"github.com/backstep/backstep/internal/kafkatest"
	"github.com/backstep/backstep/pkg/kafka"
)

const childDirVariable = "BACKSTEP_TEST_BROKER_DIR"

// TestMain lets the test binary be a broker that a test can kill.
func TestMain(m *testing.M) {
	dir := os.Getenv(childDirVariable)
	if dir == "" {
		os.Exit(m.Run())
	}
	embedded, err := broker.Start(broker.Config{Dir: dir})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(embedded.Addr())
	_, _ = io.Copy(io.Discard, os.Stdin) // Ends when the test's process does.
}

func startChild(t *testing.T, dir string) (cluster kafka.Cluster, kill func()) {
	t.Helper()
	child := exec.CommandContext(t.Context(), os.Args[0])
	child.Env, child.Stderr = append(os.Environ(), childDirVariable+"="+dir), os.Stderr
	_, err := child.StdinPipe()
	require.NoError(t, err)
	output, err := child.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, child.Start())
	address, err := bufio.NewReader(output).ReadString('\n')
	require.NoError(t, err)
	return kafka.Cluster{Brokers: []string{strings.TrimSpace(address)}}, func() {
		require.NoError(t, child.Process.Kill())
		require.Error(t, child.Wait())
	}
}

// tear leaves each file as a write cut short by a power failure would: followed
// by the first bytes of one more entry.
func tear(t *testing.T, pattern string) {
	t.Helper()
	paths, err := filepath.Glob(pattern)
	require.NoError(t, err)
	require.NotEmpty(t, paths)
	for _, path := range paths {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		require.NoError(t, os.WriteFile(path, append(data, data[:14]...), 0o600))
	}
}

func TestKillLosesNoRecordOrOffset(t *testing.T) {
	const rounds, perRound = 4, 50
	dir := t.TempDir()
	for round := range rounds {
		cluster, kill := startChild(t, dir)
		if round == 0 {
			require.NoError(t, kafka.EnsureTopics(t.Context(), cluster, 1, 1, "facts"))
		}
		require.EqualValues(t, round*perRound, kafkatest.Committed(t, cluster, "readers", "facts"), "round %d", round)

		publisher := kafkatest.Publisher(t, cluster)
		for i := round * perRound; i < (round+1)*perRound; i++ {
			require.NoError(t, publisher.Publish("facts", message.NewMessage("", []byte(strconv.Itoa(i)))))
		}
		// A new group reads it all; the old one goes on from its offset.
		for group, from := range map[string]int{fmt.Sprint("new-", round): 0, "readers": round * perRound} {
			subscriber, messages := kafkatest.Subscribe(t, kafka.SubscriberConfig{Cluster: cluster, Group: group}, "facts")
			for i := from; i < (round+1)*perRound; i++ {
				m := kafkatest.Receive(t, messages)
				require.Equal(t, strconv.Itoa(i), string(m.Payload))
				m.Ack()
			}
			require.NoError(t, subscriber.Close())
		}

		kill()
		if round > 0 {
			tear(t, filepath.Join(dir, "groups.log"))
			tear(t, filepath.Join(dir, "partitions", "*", "*.dat"))
			tear(t, filepath.Join(dir, "partitions", "*", "*.idx"))
		}
	}
}

func TestCreatesNoTopicOnFirstUse(t *testing.T) {
	embedded, err := broker.Start(broker.Config{})
	require.NoError(t, err)
	defer func() { require.NoError(t, embedded.Close()) }()
	connection, err := kafkago.Dial("tcp", embedded.Addr())
	require.NoError(t, err)
	defer func() { require.NoError(t, connection.Close()) }()

	_, err = connection.ReadPartitions("typo") // This asks the broker to create it.
	require.ErrorIs(t, err, kafkago.UnknownTopicOrPartition)
}

func TestAClientInTheProcessSharesTheLogWithOneOnThePort(t *testing.T) {
	embedded, err := broker.Start(broker.Config{Dir: t.TempDir()})
	require.NoError(t, err)
	defer func() { require.NoError(t, embedded.Close()) }()
	outside := kafka.Cluster{Brokers: []string{embedded.Addr()}}
	inside := kafka.Cluster{Brokers: []string{"127.0.0.1:0"}, Dial: embedded.Dial} // No port has that number.
	require.NoError(t, kafka.EnsureTopics(t.Context(), inside, 1, 1, "out", "in"))
	large := []byte(strings.Repeat("x", 900_000))
	for topic, ends := range map[string][2]kafka.Cluster{"out": {inside, outside}, "in": {outside, inside}} {
		require.NoError(t, kafkatest.Publisher(t, ends[0]).Publish(topic, message.NewMessage("id", large)))
		subscriber, messages := kafkatest.Subscribe(t, kafka.SubscriberConfig{Cluster: ends[1], Group: topic}, topic)
		received := kafkatest.Receive(t, messages)
		require.Equal(t, large, []byte(received.Payload))
		received.Ack()
		require.NoError(t, subscriber.Close())
		require.EqualValues(t, 1, kafkatest.Committed(t, outside, topic, topic))
	}

	require.NoError(t, embedded.Close())
	_, err = embedded.Dial(t.Context(), "tcp", embedded.Addr())
	require.ErrorIs(t, err, net.ErrClosed)
}

func TestPortInUse(t *testing.T) {
	port := kafkatest.FreePorts(t, 1)
	first, err := broker.Start(broker.Config{Port: port})
	require.NoError(t, err)
	defer func() { require.NoError(t, first.Close()) }()

	_, err = broker.Start(broker.Config{Port: port})
	require.ErrorContains(t, err, first.Addr())
}

func TestServesKcat(t *testing.T) {
	if _, err := exec.LookPath("kcat"); err != nil {
		t.Skip("kcat is not installed")
	}
	embedded, err := broker.Start(broker.Config{Dir: t.TempDir()})
	require.NoError(t, err)
	defer func() { require.NoError(t, embedded.Close()) }()
	cluster := kafka.Cluster{Brokers: []string{embedded.Addr()}}
	require.NoError(t, kafka.EnsureTopics(t.Context(), cluster, 1, 1, "facts"))
	require.NoError(t, kafkatest.Publisher(t, cluster).Publish("facts", message.NewMessage("id", []byte("paid"))))

	replay := exec.CommandContext(t.Context(), "sh", "-c", `kcat -b "$0" -t facts -C -c 1 | kcat -b "$0" -t facts -P`, embedded.Addr())
	output, err := replay.CombinedOutput()
	require.NoError(t, err, "%s", output)

	_, messages := kafkatest.Subscribe(t, kafka.SubscriberConfig{Cluster: cluster, Group: "readers"}, "facts")
	for _, id := range []string{"id", "facts/0/1"} {
		m := kafkatest.Receive(t, messages)
		require.Equal(t, []string{id, "paid"}, []string{m.UUID, string(m.Payload)})
		m.Ack()
	}
}
