package postgres

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"
)

const (
	superuser    = "postgres"
	dataName     = "data"
	passwordName = "password"
)

// cluster is the folder that the server's processes see: the data and its password.
type cluster struct {
	dir      string
	password string
	// major is the version that wrote the data, or zero if there is none yet.
	major int
	// account is who the processes run as, or nil for the current user.
	account *account
}

func openCluster(dir string) (*cluster, error) {
	c := &cluster{dir: dir}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	if err := c.chooseAccount(); err != nil {
		return nil, err
	}
	if _, err := os.Stat(c.path(dataName)); errors.Is(err, fs.ErrNotExist) {
		return c, nil
	}
	version, versionErr := os.ReadFile(c.path(dataName, "PG_VERSION"))
	password, passwordErr := os.ReadFile(c.path(passwordName))
	major, majorErr := strconv.Atoi(strings.TrimSpace(string(version)))
	for _, err := range []error{versionErr, passwordErr, majorErr} {
		if err != nil {
			return nil, fmt.Errorf("%s is not data that this user's Backstep wrote (%w); use another folder", dir, err)
		}
	}
	c.major, c.password = major, strings.TrimSpace(string(password))
	return c, nil
}

func (c *cluster) path(names ...string) string { return filepath.Join(c.dir, filepath.Join(names...)) }

// initialize builds the data under another name and renames it, so that an interrupted
// first start leaves nothing that looks like data.
func (c *cluster) initialize(ctx context.Context, programs installation, durable bool) error {
	const staging = dataName + ".new"
	if err := c.takeOver(ctx); err != nil {
		return err
	}
	c.password = rand.Text()
	if err := errors.Join(
		os.RemoveAll(c.path(staging)),
		os.Mkdir(c.path(staging), 0o700),
		c.handOver(staging),
		os.WriteFile(c.path(passwordName), []byte(c.password+"\n"), 0o600),
		c.handOver(passwordName),
	); err != nil {
		return fmt.Errorf("prepare PostgreSQL's data: %w", err)
	}
	arguments := []string{
		"--pgdata", c.serverPath(staging), "--username", superuser, "--pwfile", c.serverPath(passwordName),
		"--auth", "scram-sha-256", "--encoding", "UTF8", "--no-locale",
		// Every commit waits while a new file of the log is filled with zeros, so keep those waits short.
		"--wal-segsize", "4",
	}
	if !durable {
		arguments = append(arguments, "--no-sync")
	}
	var output bytes.Buffer
	initdb, err := c.run(&output, programs.path("initdb"), arguments...)
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
		return errors.Join(ctx.Err(), initdb.stop(fastShutdown))
	case <-initdb.done:
	}
	if initdb.err != nil {
		return fmt.Errorf("initdb: %w\n%s", initdb.err, bytes.TrimSpace(output.Bytes()))
	}
	return os.Rename(c.path(staging), c.path(dataName))
}

// postmaster is what the server last wrote about itself. The zero value means nothing.
type postmaster struct {
	pid, port int
	ready     bool
}

func (c *cluster) postmaster() postmaster {
	const pidLine, portLine, statusLine = 0, 3, 7
	text, _ := os.ReadFile(c.path(dataName, "postmaster.pid"))
	lines := append(strings.Split(string(text), "\n"), make([]string, statusLine)...)
	pid, _ := strconv.Atoi(lines[pidLine])
	port, _ := strconv.Atoi(lines[portLine])
	return postmaster{pid: pid, port: port, ready: strings.TrimSpace(lines[statusLine]) == "ready"}
}

// takeOver ends any server that a killed owner left running and removes its pid file.
// PostgreSQL alone would refuse to start while that pid is a zombie's, or has been reused.
func (c *cluster) takeOver(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	left := c.postmaster()
	for signalled := false; c.inUse(); signalled = true {
		if !signalled && left.pid > 1 {
			if orphan, err := os.FindProcess(left.pid); err == nil {
				_ = orphan.Signal(fastShutdown) // It may be gone, with only its children left.
			}
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("PostgreSQL processes from an earlier run still use %s; end them and try again: %w", c.dir, ctx.Err())
		case <-time.After(10 * time.Millisecond):
		}
	}
	if c.postmaster().port != 0 {
		// A server started by hand holds no lock of ours, but it knows our password.
		probe, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if execute(probe, c.url(left.port), `SELECT 1`) == nil {
			return fmt.Errorf("PostgreSQL (pid %d) is already running on %s; stop it first", left.pid, c.path(dataName))
		}
	}
	return os.RemoveAll(c.path(dataName, "postmaster.pid"))
}
