package payments

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"net"
	"net/http"
	"net/url"
	"time"

	"github.com/valyala/fasthttp"
	"github.com/valyala/fasthttp/fasthttpproxy"
)

const (
	maxStripeConnections = 4096
	maxStripeAnswerBytes = 16 << 20
	// stripeIdleTime is well below the time after which servers hang up.
	stripeIdleTime = 20 * time.Second
)

// stripeTransport carries requests over kept-alive HTTP/1.1 connections.
//
// It does not use net/http, which costs several times the CPU and silently
// sends a POST with an Idempotency-Key again when a reused connection breaks.
type stripeTransport struct {
	pool    *fasthttp.HostClient
	timeout time.Duration
}

func newStripeTransport(address string, timeout time.Duration) *stripeTransport {
	target, err := url.Parse(address)
	if err != nil {
		target = &url.URL{} // Building a request fails for the same reason, and says so.
	}
	secure := target.Scheme == "https"
	dial, err := stripeDialer(target, timeout)
	if err != nil {
		dial = func(string) (net.Conn, error) { return nil, err }
	}
	return &stripeTransport{timeout: timeout, pool: &fasthttp.HostClient{
		Addr:                fasthttp.AddMissingPort(target.Host, secure),
		IsTLS:               secure,
		Dial:                dial,
		WriteTimeout:        timeout, // Bounds the TLS handshake.
		MaxConns:            maxStripeConnections,
		MaxIdleConnDuration: stripeIdleTime,
		ConnPoolStrategy:    fasthttp.LIFO,
		ReadBufferSize:      16 << 10, // Bounds an answer's headers.
	}}
}

// stripeDialer follows HTTPS_PROXY and its kin by net/http's rules, which leave
// loopback alone.
func stripeDialer(target *url.URL, timeout time.Duration) (fasthttp.DialFunc, error) {
	dialer := fasthttpproxy.Dialer{Timeout: timeout, ConnectTimeout: timeout, DialDualStack: true}
	proxy, err := http.ProxyFromEnvironment(&http.Request{URL: target})
	if err != nil {
		return nil, err
	}
	if proxy != nil {
		dialer.HTTPProxy, dialer.HTTPSProxy = proxy.String(), proxy.String()
	}
	return dialer.GetDialFunc(false)
}

// exchange sends the request exactly once and reads the whole answer. It gives
// up after the timeout, or when ctx ends.
func (t *stripeTransport) exchange(ctx context.Context, from *http.Request, body string, response *fasthttp.Response) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	request := fasthttp.AcquireRequest()
	defer fasthttp.ReleaseRequest(request)
	request.Header.DisableNormalizing()
	request.Header.SetMethod(from.Method)
	request.Header.SetHost(from.URL.Host)
	request.Header.SetRequestURI(from.URL.RequestURI())
	for name, values := range from.Header {
		request.Header.Set(name, values[0])
	}
	request.SetBodyString(body)

	deadline := time.Now().Add(t.timeout)
	pooled, err := t.pool.AcquireConn(t.timeout, false)
	if err != nil {
		return err
	}
	connection := pooled.Conn()
	stop := context.AfterFunc(ctx, func() { _ = connection.Close() })
	err = t.converse(connection, deadline, request, response)
	if stop() && err == nil && !response.ConnectionClose() {
		t.pool.ReleaseConn(pooled)
		return nil
	}
	t.pool.CloseConn(pooled)
	if err == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), t.explain(err))
}

func (t *stripeTransport) converse(connection net.Conn, deadline time.Time, request *fasthttp.Request, response *fasthttp.Response) error {
	if err := connection.SetDeadline(deadline); err != nil {
		return err
	}
	writer := t.pool.AcquireWriter(connection)
	err := cmp.Or(request.Write(writer), writer.Flush())
	t.pool.ReleaseWriter(writer)
	if err != nil {
		return err
	}
	// Thousands of calls may be waiting, so each takes a buffer only once its answer begins.
	var first [1]byte
	if _, err := io.ReadFull(connection, first[:]); err != nil {
		return err
	}
	reader := t.pool.AcquireReader(connection)
	reader.Reset(io.MultiReader(bytes.NewReader(first[:]), connection))
	defer t.pool.ReleaseReader(reader)
	return response.ReadLimitBody(reader, maxStripeAnswerBytes)
}

// explain replaces an error that may quote the answer's bytes.
func (t *stripeTransport) explain(err error) error {
	var timeout interface{ Timeout() bool }
	if errors.As(err, &timeout) && timeout.Timeout() {
		return errors.New("timed out after " + t.timeout.String())
	}
	// If the server restarted, each idle connection would fail one more call.
	t.pool.CloseIdleConnections()
	return errors.New("the connection broke before a whole answer came")
}
