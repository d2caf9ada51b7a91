package outbox

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/ThreeDotsLabs/watermill/message"
	"github.com/ThreeDotsLabs/watermill/pubsub/gochannel"
	"github.com/stretchr/testify/require"
)

func TestPublishedRowsAreDeletedInALullOrInTime(t *testing.T) {
	for gap, rows := range map[time.Duration]int{time.Millisecond: 64, 30 * time.Millisecond: 17, 101 * time.Millisecond: 1} {
		synctest.Test(t, func(t *testing.T) {
			relay := NewRelay(RelayConfig{Publisher: gochannel.NewGoChannel(gochannel.Config{}, nil)})
			for !relay.timeToDelete() {
				require.NoError(t, relay.publish(t.Context(), []*run{{ids: []int64{1}, messages: []*message.Message{message.NewMessage("", nil)}}}))
				time.Sleep(gap)
			}
			require.Len(t, relay.published, rows, "one every %s", gap)
		})
	}
}
