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

// link is the HTTP side of a cluster. It has connections of its own, so that it can close all of them.
type link struct {
	base   *url.URL
	dialer *connrotation.Dialer
	closed atomic.Bool
	// writer sends anything, and reader nothing that changes the cluster.
	writer, reader *http.Client
}

func newLink(config *rest.Config) (*link, error) {
	config = rest.CopyConfig(config)
	dial := config.Dial
	if dial == nil {
		dial = (&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 30 * time.Second}).DialContext
	}
	l := &link{dialer: connrotation.NewDialer(dial)}
	config.Dial, config.UserAgent = l.dial, "headway"
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, err
	}
	if config.ExecProvider != nil {
		transport = impatient{transport}
	}
	if l.base, _, err = rest.DefaultServerUrlFor(config); err != nil {
		return nil, err
	}
	// The transport adds credentials to every request, so it must not be led to another host.
	stay := func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	l.writer = &http.Client{Transport: transport, CheckRedirect: stay}
	l.reader = &http.Client{Transport: harmless{transport}, CheckRedirect: stay}
	return l, nil
}

func (l *link) dial(ctx context.Context, network, address string) (net.Conn, error) {
	conn, err := l.dialer.DialContext(ctx, network, address)
	if err == nil && l.closed.Load() {
		return nil, errors.Join(errClosed, conn.Close())
	}
	return conn, err
}

func (l *link) close() {
	l.closed.Store(true)
	l.dialer.CloseAll()
}

// harmless refuses whatever could change the cluster. That includes every DELETE,
// as the API server ignores dryRun in the URL of one that has a body.
type harmless struct{ next http.RoundTripper }

func (h harmless) RoundTrip(req *http.Request) (*http.Response, error) {
	if req.Method == http.MethodGet || (req.Method != http.MethodDelete && req.URL.Query().Get("dryRun") == "All") {
		return h.next.RoundTrip(req)
	}
	if req.Body != nil {
		return nil, errors.Join(errDryRunWrite, req.Body.Close())
	}
	return nil, errDryRunWrite
}

// impatient gives up on a request when its context ends. client-go waits for a credential command without limit.
type impatient struct{ next http.RoundTripper }

func (i impatient) RoundTrip(req *http.Request) (*http.Response, error) {
	type answer struct {
		resp *http.Response
		err  error
	}
	answered := make(chan answer)
	go func() {
		resp, err := i.next.RoundTrip(req.Clone(req.Context()))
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
