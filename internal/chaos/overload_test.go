//go:build overload && linux

package chaos

import (
	"crypto/rand"
	"encoding/json"
	"flag"
	"net/http"
	"path"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/valyala/fasthttp"

	"github.com/backstep/backstep/internal/api"
	"github.com/backstep/backstep/internal/client"
	"github.com/backstep/backstep/internal/fleet"
	"github.com/backstep/backstep/internal/service"
)

var floodLength = flag.Duration("flood", 20*time.Second, "how long each overload lasts")

const (
	overload    = 10
	memoryLimit = 256 << 20
	// quickly bounds the median refusal. The generator shares the cores, so its own delays count too.
	quickly = 250 * time.Millisecond
)

// Each case measures what one replica of each service can carry, and then offers over ten times that.
func TestOverload(t *testing.T) {
	for _, provider := range []struct {
		name     string
		latency  time.Duration
		settings []string
		// customers is how many it takes to keep the system busy.
		customers int
	}{
		{name: "quick provider", customers: 512},
		{name: "slow provider", latency: 2 * time.Second, customers: 1024},
		{name: "provider limited to 100 calls a second", settings: []string{"BACKSTEP_STRIPE_RATE=100"}, customers: 64},
	} {
		t.Run(provider.name, func(t *testing.T) {
			f := fleet.Start(t, fleet.Config{Postgres: fleet.StartPostgres(t), Settings: provider.settings})
			require.NoError(t, f.Sandbox.SetLatency(t.Context(), provider.latency))
			// Real callers bring their own processors. These share ours, and would be slowed to what the shop can take.
			// So the other services get only the time that is left, which makes the accepted orders harder to finish.
			for _, replica := range slices.Concat(f.Of(client.Payments), f.Of(client.Inventory)) {
				require.NoError(t, syscall.Setpriority(syscall.PRIO_PGRP, replica.Pid(), 19))
			}
			// A machine's speed drifts, and the generator has little to spare. Every flood must pass, and one must be large enough.
			for floods := 1; flood(t, f, provider.customers) < overload; floods++ {
				require.Less(t, floods, 4, "the load was not reached")
			}
			for _, replica := range f.Replicas {
				peak := peakMemory(t, replica)
				t.Logf("%s peaked at %d MiB", replica.Service, peak>>20)
				assert.Less(t, peak, uint64(memoryLimit))
			}
			require.NoError(t, f.Sandbox.SetLatency(t.Context(), 0))
			tally := f.Audit()
			t.Logf("%d of %d accepted orders were confirmed", tally.Sold, tally.Payable)
		})
	}
}

// flood returns how many times the load that f can carry it was offered.
func flood(t *testing.T, f *fleet.Fleet, customers int) (times float64) {
	calm := traffic{customers: customers, length: 5 * time.Second, query: "?wait=60s"}.send(t, f)
	capacity := float64(calm.accepted) / calm.elapsed.Seconds()
	f.Settle()

	got := traffic{customers: 2800, length: *floodLength, rate: (overload + 1) * capacity}.send(t, f)
	offered := float64(got.accepted+len(got.refusals)) / floodLength.Seconds()
	t.Logf("carries %.0f orders/s; offered %.0f/s (%.1f times); accepted %d and refused %d; at rest %v later",
		capacity, offered, offered/capacity, got.accepted, len(got.refusals), f.Settle().Round(time.Second))

	require.NotEmpty(t, got.refusals)
	slices.Sort(got.refusals)
	median, tail := got.refusals[len(got.refusals)/2], got.refusals[len(got.refusals)*99/100]
	t.Logf("refusals took %v at the median, and %v at the 99th percentile", median.Round(time.Millisecond/10), tail.Round(time.Millisecond))
	assert.Less(t, median, quickly)
	return offered / capacity
}

func peakMemory(t *testing.T, replica *fleet.Replica) uint64 {
	process, err := procfs.NewProc(replica.Pid())
	require.NoError(t, err)
	status, err := process.NewStatus()
	require.NoError(t, err)
	return status.VmHWM
}

// traffic is customers who each have a connection, and never repeat a refused order.
type traffic struct {
	customers int
	length    time.Duration
	// rate is the orders a second from all of them. With 0, each orders again once it has its answer.
	rate  float64
	query string
}

type answers struct {
	sync.Mutex
	accepted int
	refusals []time.Duration
	elapsed  time.Duration
}

// send uses fasthttp, since net/http would take the cores from the services.
func (load traffic) send(t *testing.T, f *fleet.Fleet) *answers {
	body, err := json.Marshal(fleet.Plain.Request())
	require.NoError(t, err)
	address, got, start := f.Of(client.Orders)[0].Address(), &answers{}, time.Now()
	var sending sync.WaitGroup
	for customer := range load.customers {
		sending.Go(func() {
			connection, keys := &fasthttp.HostClient{Addr: address, MaxConns: 1}, rand.Text()
			defer connection.CloseIdleConnections()
			var request fasthttp.Request
			var response fasthttp.Response
			request.SetRequestURI("http://orders/v1/orders" + load.query)
			request.Header.SetMethod(http.MethodPost)
			request.Header.Set("Authorization", "Bearer "+service.DemoShopToken)
			request.SetBody(body)
			for number := customer; ; number += load.customers {
				if load.rate > 0 {
					due := time.Duration(float64(number) / load.rate * float64(time.Second))
					time.Sleep(time.Until(start.Add(min(due, load.length))))
				}
				sent := time.Now()
				if sent.Sub(start) >= load.length {
					return
				}
				request.Header.Set(api.HeaderIdempotencyKey, keys+strconv.Itoa(number))
				if !assert.NoError(t, connection.Do(&request, &response)) || !got.note(t, f, &response, time.Since(sent)) {
					return
				}
			}
		})
	}
	sending.Wait()
	got.elapsed = time.Since(start)
	return got
}

func (a *answers) note(t *testing.T, f *fleet.Fleet, response *fasthttp.Response, took time.Duration) (expected bool) {
	a.Lock()
	defer a.Unlock()
	switch status := response.StatusCode(); {
	case status == http.StatusAccepted:
		a.accepted++
		f.Accepted(path.Base(string(response.Header.Peek("Location"))), fleet.Plain)
	case status == http.StatusTooManyRequests && response.Header.Peek("Retry-After") != nil:
		a.refusals = append(a.refusals, took)
	default:
		t.Errorf("an order got %d: %s", status, response.Body())
		return false
	}
	return true
}
