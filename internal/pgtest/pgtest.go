// Package pgtest gives each test an empty database on a real PostgreSQL server.
//
// A test binary has one server, started on first use and stopped by Main:
//
//	func TestMain(m *testing.M) { pgtest.Main(m) }
//
// Set BACKSTEP_TEST_POSTGRES_URL to use an existing server instead. Its role needs CREATEDB.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/backstep/backstep/internal/postgres"
)

var (
	mutex sync.Mutex
	// atExit is what Main undoes, last first.
	atExit []func() error
)

func onExit(undo func() error) {
	mutex.Lock()
	defer mutex.Unlock()
	atExit = append(atExit, undo)
}

var serverURL = sync.OnceValues(func() (string, error) {
	if address := os.Getenv("BACKSTEP_TEST_POSTGRES_URL"); address != "" {
		return address, nil
	}
	dir, err := os.MkdirTemp("", "backstep-pgtest-")
	if err != nil {
		return "", err
	}
	onExit(func() error { return os.RemoveAll(dir) })
	// The data is thrown away, so it need not survive a power cut. Tests of crashes
	// start a server of their own.
	server, err := postgres.Start(context.Background(), postgres.Config{Dir: dir, Settings: map[string]string{
		"fsync": "off", "full_page_writes": "off", "shared_buffers": "128MB", "max_connections": "300",
	}})
	if err != nil {
		return "", err
	}
	onExit(server.Crash)
	return server.URL(), nil
})

// notOurs are the goroutines that libraries leave behind.
var notOurs = []goleak.Option{
	// HTTP clients keep these for reuse, and end them by themselves.
	goleak.IgnoreAnyFunction("net/http.(*persistConn).readLoop"),
	goleak.IgnoreAnyFunction("net/http.(*persistConn).writeLoop"),
	goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.(*HostClient).connsCleaner"),
	goleak.IgnoreAnyFunction("github.com/valyala/fasthttp.(*TCPDialer).tcpAddrsClean"),
	// Toxiproxy never drains a link whose receiver has hung up.
	goleak.IgnoreAnyFunction("github.com/Shopify/toxiproxy/v2.(*ToxicLink).read"),
	goleak.IgnoreAnyFunction("github.com/Shopify/toxiproxy/v2/toxics.(*ToxicStub).Run"),
}

// Main runs the tests, removes the server if one was started, and exits. It fails
// if the tests have left a goroutine running.
func Main(m *testing.M) {
	code := m.Run()
	for i := len(atExit) - 1; i >= 0; i-- {
		if err := atExit[i](); err != nil {
			fmt.Fprintln(os.Stderr, "pgtest:", err)
			code = 1
		}
	}
	if code == 0 {
		if err := goleak.Find(notOurs...); err != nil {
			fmt.Fprintln(os.Stderr, "pgtest:", err)
			code = 1
		}
	}
	os.Exit(code)
}

// ServerURL connects to the server's maintenance database, for tests that create their own.
func ServerURL(t testing.TB) string {
	t.Helper()
	address, err := serverURL()
	if err != nil {
		t.Fatal(err)
	}
	return address
}

// URL returns the address of a new, empty database that is dropped when the test ends.
func URL(t testing.TB) string {
	t.Helper()
	address, drop, err := create()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := drop(); err != nil {
			t.Error(err)
		}
	})
	return address
}

// Pool returns a pool on a new, empty database. Both go when the test ends.
func Pool(t testing.TB) *pgxpool.Pool {
	t.Helper()
	pool, err := pgxpool.New(context.Background(), URL(t))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(pool.Close)
	return pool
}

// ExampleURL is URL for Example functions, which have no testing.TB. The database lasts
// until Main ends. It panics on failure.
func ExampleURL() string {
	address, drop, err := create()
	if err != nil {
		panic(err)
	}
	onExit(drop)
	return address
}

// ExamplePool is a pool on ExampleURL. It panics on failure.
func ExamplePool() *pgxpool.Pool {
	pool, err := pgxpool.New(context.Background(), ExampleURL())
	if err != nil {
		panic(err)
	}
	onExit(func() error { pool.Close(); return nil })
	return pool
}

func create() (address string, drop func() error, err error) {
	server, err := serverURL()
	if err != nil {
		return "", nil, err
	}
	name := "backstep_test_" + strings.ToLower(rand.Text())
	database, err := postgres.WithDatabase(server, name)
	if err != nil {
		return "", nil, err
	}
	execute := func(statement string) error {
		ctx := context.Background()
		admin, err := pgx.Connect(ctx, server)
		if err != nil {
			return err
		}
		_, err = admin.Exec(ctx, statement)
		return errors.Join(err, admin.Close(ctx))
	}
	drop = func() error { return execute("DROP DATABASE " + name + " WITH (FORCE)") }
	return database.String(), drop, execute("CREATE DATABASE " + name + " TEMPLATE template0")
}
