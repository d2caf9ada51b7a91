package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/backstep/backstep/bench/peer"
	"github.com/backstep/backstep/internal/load"
)

// engine is what carries the work: Backstep, a peer.Engine, or Watermill's forwarder.
type engine string

const (
	backstep    engine = "backstep"
	dbos               = engine(peer.DBOS)
	dbosOneStep        = engine(peer.DBOSOneStep)
	noEngine           = engine(peer.None)
	watermill   engine = "watermill"
)

var engineNames = map[engine]string{
	backstep: "Backstep", dbos: "DBOS", dbosOneStep: "DBOS, one step", noEngine: "No engine", watermill: "Watermill SQL forwarder",
}

// shape is the kind of load.
type shape string

const (
	saturated shape = ""
	delayed   shape = "100 ms provider latency"
	paced     shape = "50 orders/s"
	hotSKU    shape = "one hot SKU"
	filled    shape = "full tables"
	apart     shape = "a process for each part"
	crowded   shape = "a process for each part, and the most callers"
	idle      shape = "idle"
	relayed   shape = "outbox alone, four round trips"
	pipelined shape = "outbox alone"
)

const (
	providerLatency = 100 * time.Millisecond
	pacedRate       = 50
)

// setup is one thing to measure. Cases that need the same setup share its turns.
type setup struct {
	engine  engine
	sandbox bool // the provider is the sandbox over HTTP, not the no-op
	kafka   bool // the broker is Apache Kafka, not the embedded one
	shape   shape
}

func (s setup) String() string {
	words := []string{engineNames[s.engine]}
	switch {
	case s.isOutbox():
	case s.sandbox:
		words = append(words, "sandbox")
	default:
		words = append(words, "no-op provider")
	}
	if s.kafka {
		words = append(words, "Apache Kafka")
	} else if s.engine == backstep || s.engine == watermill {
		words = append(words, "embedded broker")
	}
	if s.shape != saturated {
		words = append(words, string(s.shape))
	}
	return strings.Join(words, "; ")
}

func (s setup) isOutbox() bool { return s.shape == relayed || s.shape == pipelined }

func (s setup) workload() load.Workload {
	workload := load.Standard
	switch s.shape {
	case hotSKU:
		workload.SKUs = 1
	case relayed, pipelined:
		workload.Declined, workload.OutOfStock = 0, 0
	}
	return workload
}

// figure is one number that a turn yields.
type figure struct {
	format string
	of     func(sample) float64
}

var (
	rate      = figure{"%.0f/s", func(s sample) float64 { return s.rate }}
	median    = figure{"%.1f ms", func(s sample) float64 { return s.latency.P50.Seconds() * 1000 }}
	tail      = figure{"%.1f ms", func(s sample) float64 { return s.latency.P99.Seconds() * 1000 }}
	footprint = figure{"%.0f MiB", func(s sample) float64 {
		return max(s.usage["orders"].mebibytes, s.usage["payments"].mebibytes, s.usage["inventory"].mebibytes)
	}}
	coreShare = figure{"%.1f%%", func(s sample) float64 { return 100 * s.usage.cpuOfSystem().Seconds() / s.window.Seconds() }}
)

// target is one row of the table of ratios.
type target struct {
	benchCase string
	label     string
	figure    figure
	ours      setup
	// against is what ours is divided by: the highest of these. With none,
	// bound applies to the figure itself.
	against []setup
	bound   float64
	atMost  bool
}

func allTargets() []target {
	noop, demo := setup{engine: backstep}, setup{engine: backstep, sandbox: true}
	with := func(s setup, load shape) setup { s.shape = load; return s }
	onKafka := func(s setup) setup { s.kafka = true; return s }
	durable := []setup{{engine: dbosOneStep}, {engine: dbos}}
	durableOnSandbox := []setup{{engine: dbosOneStep, sandbox: true}, {engine: dbos, sandbox: true}}
	pacedDBOS := []setup{{engine: dbos, shape: paced}}
	return []target{
		{"noop", "No-op provider, against the fastest durable peer", rate, noop, durable, 5, false},
		{"noop", "No-op provider, against DBOS in normal use", rate, noop, []setup{{engine: dbos}}, 10, false},
		{"noop", "No-op provider, against no engine", rate, noop, []setup{{engine: noEngine}}, 1, false},
		{"sandbox", "Sandbox, against the fastest durable peer", rate, demo, durableOnSandbox, 3, false},
		{"sandbox", "Sandbox, against no engine", rate, demo, []setup{{engine: noEngine, sandbox: true}}, 0, false},
		{"kafka", "Apache Kafka and no-op provider, against the fastest durable peer", rate, onKafka(noop), durable, 2, false},
		{"kafka", "Apache Kafka and sandbox, against the fastest durable peer", rate, onKafka(demo), durableOnSandbox, 2, false},
		{"latency", "Sandbox with 100 ms of latency, against none", rate, with(demo, delayed), []setup{demo}, 0.8, false},
		{"paced", "Median time to rest at 50 orders/s, against DBOS", median, with(noop, paced), pacedDBOS, 1, true},
		{"paced", "p99 time to rest at 50 orders/s, against DBOS", tail, with(noop, paced), pacedDBOS, 1, true},
		{"kafka", "Median time to rest at 50 orders/s on Apache Kafka", median, with(onKafka(noop), paced), nil, 0, true},
		{"hot", "One hot SKU, against 1,000", rate, with(noop, hotSKU), []setup{noop}, 0.8, false},
		{"million", "Full tables, against empty ones", rate, with(noop, filled), []setup{noop}, 0.8, false},
		{"memory", "Peak memory of the largest service, at full load", footprint, with(demo, apart), nil, 128, true},
		{"memory", "The same, with 2,800 callers waiting", footprint, with(demo, crowded), nil, 0, true},
		{"idle", "The whole idle demo, as a share of one core", coreShare, with(demo, idle), nil, 2, true},
		{"outbox", "pkg/outbox, against Watermill's SQL forwarder", rate, with(noop, pipelined), []setup{{engine: watermill, shape: pipelined}}, 5, false},
		{"outbox", "The same, when a writer takes four round trips", rate, with(noop, relayed), []setup{{engine: watermill, shape: relayed}}, 0, false},
	}
}

// plan returns the targets of the chosen cases, and the setups of the chosen
// engines that they need.
func plan(cases, engines []string) (targets []target, setups []setup, err error) {
	for _, t := range allTargets() {
		if !slices.Contains(cases, t.benchCase) {
			continue
		}
		targets = append(targets, t)
		for _, s := range append([]setup{t.ours}, t.against...) {
			if slices.Contains(engines, string(s.engine)) && !slices.Contains(setups, s) {
				setups = append(setups, s)
			}
		}
	}
	if len(setups) == 0 && !slices.Contains(cases, "sizes") {
		return nil, nil, fmt.Errorf("none of the engines %v takes part in the cases %v", engines, cases)
	}
	return targets, setups, nil
}
