package kube

import (
	"context"
	"errors"
	"net"
	"net/http"
	"net/url"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"
)

var (
	errClosed      = errors.New("the connection was closed, as the cluster's settings changed or Headway is stopping")
	errDryRunWrite = errors.New("a dry run tried to send a real write")
)

// Client sends requests to one API server. It has connections of its own, so that it can close all of them.
type Client struct {
	base   *url.URL
	dialer *connrotation.Dialer
	closed atomic.Bool
	// writer sends anything, and reader nothing that changes the cluster.
	writer, reader *http.Client
	// onReply, if set, is told of each call. The response is nil when there was no answer.
	onReply func(call, *http.Response)
}

// NewClient prepares a Client, and sends nothing.
func NewClient(config *rest.Config) (*Client, error) {
	config = rest.CopyConfig(config)
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	c := &Client{dialer: connrotation.NewDialer(dial)}
	config.Dial, config.UserAgent = c.dial, "headway"
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	if config.ExecProvider != nil {
		transport = cancelableTransport{transport}
	}
	if c.base, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	// The transport adds credentials to every request, so it must not be led to another host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	c.writer = &http.Client{Transport: transport, CheckRedirect: stay}
	c.reader = &http.Client{Transport: dryRunOnlyTransport{transport}, CheckRedirect: stay}
	return c, nil
}

func (c *Client) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := c.dialer.DialContext(ctx, network, address)
	if err == nil && c.closed.Load() {
		return nil, errors.Join(errClosed, conn.Close())
	}
	return conn, err
}

// Close ends every connection, and makes later calls fail.
func (c *Client) Close() {
	c.closed.Store(true)
	c.dialer.CloseAll()
}

// dryRunOnlyTransport refuses whatever could change the cluster. That includes every DELETE,
// as the API server ignores dryRun in the URL of one that has a body.
type dryRunOnlyTransport struct{ next http.RoundTripper }

func (t dryRunOnlyTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || (req.Method != http.MethodDelete && req.URL.Query().Get("dryRun") == "All") {
		return t.next.RoundTrip(req)
	}
	if req.Body != nil {
		return nil, errors.Join(errDryRunWrite, req.Body.Close())
	}
	return nil, errDryRunWrite
}

// cancelableTransport gives up on a request when its context ends. client-go waits for a credential command without limit.
type cancelableTransport struct{ next http.RoundTripper }

func (t cancelableTransport) RoundTrip(req *http.Request) (*http.Response, error) {
	type answer struct {
		resp *http.Response
		err  error
	}
	answered := make(chan answer)
	go func() {
		resp, err := t.next.RoundTrip(req.Clone(req.Context()))
		select {
		case answered <- answer{resp, err}:
		case <-req.Context().Done():
			if err == nil {
				_ = resp.Body.Close()
			}
		}
	}()
	select {
	case got := <-answered:
		return got.resp, got.err
	case <-req.Context().Done():
		return nil, req.Context().Err()
	}
}
