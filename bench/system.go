package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/goccy/go-json"

	"github.com/backstep/backstep/internal/demo"
	"github.com/backstep/backstep/internal/load"
)

// system is a setup that is running, on a PostgreSQL server of its own.
type system struct {
	setup setup
	dir   string
	// profiles is the start of its profiles' paths, or empty.
	profiles  string
	processes map[int]string // the part of each, by id
	hosted    []*os.Process  // those that can write a profile
	stops     []func() error

	environment demo.Environment
	// landmark is the id of the first order, if it has been filled.
	landmark string

	target load.Target
	rested atomic.Int64
	// audit checks the promises, and that exactly this many orders were stored.
	audit func(ctx context.Context, orders int64) error
}

var notInFileName = regexp.MustCompile(`[^a-z0-9]+`)

// start runs a setup on new storage. Only a peer heeds connections.
func (b *bench) start(ctx context.Context, s setup, connections int) (_ *system, err error) {
	y := &system{setup: s, processes: map[int]string{}}
	if y.dir, err = os.MkdirTemp(b.dir, "turn-"); err != nil {
		return nil, err
	}
	y.onStop(func() error { return os.RemoveAll(y.dir) })
	if b.Profiles != "" {
		y.profiles = filepath.Join(b.Profiles, notInFileName.ReplaceAllString(strings.ToLower(s.String()), "-"))
	}
	switch {
	case s.isOutbox():
		err = b.startOutbox(ctx, y)
	case s.shape == apart || s.shape == crowded:
		err = b.startServices(ctx, y)
	case s.engine == backstep:
		err = b.startDemo(ctx, y)
	default:
		err = startPeer(ctx, y, connections)
	}
	if err != nil {
		return nil, errors.Join(err, y.stop())
	}
	return y, nil
}

func (y *system) onStop(stop func() error) { y.stops = append(y.stops, stop) }

func (y *system) stop() (err error) {
	for _, stop := range slices.Backward(y.stops) {
		err = errors.Join(err, stop())
	}
	return err
}

func (y *system) processOf(part string) int {
	for id, name := range y.processes {
		if name == part {
			return id
		}
	}
	return 0
}

// aimAt stocks the shelves, and points the generator at the orders API.
func (y *system) aimAt(ctx context.Context, environment demo.Environment) error {
	y.environment = environment
	var release func()
	y.target, release = placeOverHTTP(environment.OrdersURL, environment.ShopToken)
	y.onStop(func() error { release(); return nil })
	return y.setup.workload().Stock(ctx, environment.Client(environment.WarehouseToken))
}

// command is a child that sees no BACKSTEP_ variables but those given, and ends with this process.
func command(ctx context.Context, variables []string, arguments ...string) *exec.Cmd {
	child := exec.CommandContext(ctx, arguments[0], arguments[1:]...)
	child.Env = append(slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "BACKSTEP_") }), variables...)
	child.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGTERM}
	return child
}

// spawn starts one part, and returns once ready gives no error. If the part
// fails, the error quotes the end of its output.
func (y *system) spawn(ctx context.Context, part string, variables, arguments []string, ready func() error) error {
	log, err := os.Create(filepath.Join(y.dir, part+".log"))
	if err != nil {
		return err
	}
	defer func() { _ = log.Close() }()
	alive, kill := context.WithCancel(context.WithoutCancel(ctx))
	hosted := y.profiles != "" && arguments[0] == self
	if hosted {
		variables = append(slices.Clone(variables), profileVariable+"="+y.profiles+"."+part+".pprof")
	}
	child := command(alive, variables, arguments...)
	child.Stdout, child.Stderr = log, log
	child.Cancel, child.WaitDelay = func() error { return child.Process.Signal(syscall.SIGTERM) }, time.Minute
	if err := child.Start(); err != nil {
		kill()
		return err
	}
	ended := make(chan struct{})
	go func() {
		_ = child.Wait() // ProcessState has the outcome.
		close(ended)
	}()
	y.onStop(func() error {
		kill()
		if <-ended; child.ProcessState.Success() {
			return nil
		}
		output, err := os.ReadFile(log.Name())
		return errors.Join(err, fmt.Errorf("%s ended with %s:\n%s", part, child.ProcessState, output[max(0, len(output)-2000):]))
	})
	if y.processes[child.Process.Pid] = part; hosted {
		y.hosted = append(y.hosted, child.Process)
	}
	for patience := time.After(3 * time.Minute); ; {
		if err = ready(); err == nil {
			return nil
		}
		select {
		case <-ended:
			return fmt.Errorf("%s stopped while starting", part)
		case <-patience:
			return fmt.Errorf("%s did not become ready: %w", part, err)
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(20 * time.Millisecond):
		}
	}
}

// host runs one of this program's hidden commands, and returns what it announces.
func (y *system) host(ctx context.Context, part string, arguments ...string) (environment demo.Environment, err error) {
	dir := filepath.Join(y.dir, part)
	err = y.spawn(ctx, part, nil, slices.Concat([]string{self}, arguments, []string{"--dir", dir}), func() error {
		text, err := os.ReadFile(dir + announcementSuffix)
		if err != nil {
			return err
		}
		return json.Unmarshal(text, &environment)
	})
	return environment, err
}

// profile starts the CPU profiles, if they are wanted.
func (y *system) profile() (stop func()) {
	tell := func(signal os.Signal) {
		for _, process := range y.hosted {
			_ = process.Signal(signal) // One that has died is reported when it is stopped.
		}
	}
	tell(startProfile)
	return func() { tell(stopProfile) }
}
