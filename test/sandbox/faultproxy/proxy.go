// Package faultproxy stands on loopback between a client and a git server or a Kubernetes API
// server, and goes wrong on demand: it hangs, cuts, delays, answers with errors, and drops or
// delays watch events. Several faults can be on at once.
package faultproxy

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"encoding/pem"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"headway/test/sandbox/scope"
)

// Proxy passes requests on to one server.
type Proxy struct {
	// URL is the proxy's address, with no path. It is HTTPS if the server's is.
	URL string
	// CA is the PEM certificate to trust, when the proxy serves HTTPS.
	CA []byte

	target      string
	forward     *httputil.ReverseProxy
	connections atomic.Int64

	mu     sync.Mutex
	faults []*Fault
	open   map[*call]bool
	seen   []Request
}

// call is a request that is being served.
type call struct {
	Request
	cancel   context.CancelFunc
	silenced atomic.Bool
}

type callKey struct{}

// Start runs a proxy for the server at target until t ends. For an HTTPS server, ca is the PEM
// certificate to trust. Tokens and passwords pass through; client certificates cannot.
func Start(t scope.T, target string, ca []byte) *Proxy {
	t.Helper()
	to, err := url.Parse(target)
	scope.Check(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true, DisableCompression: true}
	quiet := log.New(io.Discard, "", 0)

	p := &Proxy{target: target, open: map[*call]bool{}}
	p.forward = &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { rewrite(r, to) },
		Transport: transport, FlushInterval: -1, ModifyResponse: p.tamper, ErrorLog: quiet,
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { abort() },
	}
	server := httptest.NewUnstartedServer(p)
	server.Config.ErrorLog, server.Config.ConnState = quiet, p.countConnection
	if to.Scheme == "https" {
		server.EnableHTTP2 = true
		server.StartTLS()
		p.CA = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})
	} else {
		server.Start()
	}
	p.URL = server.URL
	t.Cleanup(func() {
		p.Cut(All)
		server.CloseClientConnections()
		server.Close()
		transport.CloseIdleConnections()
	})
	return p
}

func rewrite(r *httputil.ProxyRequest, to *url.URL) {
	r.SetURL(to)
	if callOf(r.In).Verb != "watch" {
		return
	}
	// Events are split at line ends, so ask for them as plain JSON.
	accept := slices.DeleteFunc(strings.Split(r.In.Header.Get("Accept"), ","), func(kind string) bool {
		return !strings.Contains(kind, "application/json")
	})
	r.Out.Header.Set("Accept", strings.Join(append(accept, "application/json"), ","))
	r.Out.Header.Del("Accept-Encoding")
}

func callOf(r *http.Request) *call { return r.Context().Value(callKey{}).(*call) }

// abort breaks the client's connection, or its stream under HTTP/2.
func abort() { panic(http.ErrAbortHandler) }

// Via returns an address on the server, such as a repository's, as reached through the proxy.
func (p *Proxy) Via(address string) string { return p.URL + strings.TrimPrefix(address, p.target) }

// Seen returns the matching requests that have arrived so far.
func (p *Proxy) Seen(match Match) []Request {
	p.mu.Lock()
	seen := slices.Clone(p.seen)
	p.mu.Unlock()
	return slices.DeleteFunc(seen, func(r Request) bool { return !match(r) })
}

// Open counts the matching requests that are being served now, such as watches.
func (p *Proxy) Open(match Match) int { return len(p.calls(match)) }

// Connections counts the clients' open connections.
func (p *Proxy) Connections() int { return int(p.connections.Load()) }

func (p *Proxy) countConnection(_ net.Conn, state http.ConnState) {
	switch state {
	case http.StateNew:
		p.connections.Add(1)
	case http.StateClosed, http.StateHijacked:
		p.connections.Add(-1)
	case http.StateActive, http.StateIdle:
	}
}

func (p *Proxy) calls(match Match) (calls []*call) {
	p.mu.Lock()
	for c := range p.open {
		calls = append(calls, c)
	}
	p.mu.Unlock()
	return slices.DeleteFunc(calls, func(c *call) bool { return !match(c.Request) })
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	c := &call{Request: parse(r), cancel: cancel}
	defer p.track(c)()

	for _, f := range p.active(c.Request) {
		switch {
		case f.effect == cut && f.hit():
			abort()
		case f.effect == status && f.hit():
			writeStatus(w, f.code)
			return
		case f.effect == hang && f.hit():
			wait(ctx, f.ended, nil)
		case f.effect == delay && f.hit():
			wait(ctx, f.ended, time.After(f.pause))
		}
	}
	p.forward.ServeHTTP(w, r.WithContext(context.WithValue(ctx, callKey{}, c)))
	if ctx.Err() != nil {
		abort() // a broken watch must not look like one that ended well
	}
}

func (p *Proxy) track(c *call) (done func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.open[c], p.seen = true, append(p.seen, c.Request)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.open, c)
	}
}

func wait(ctx context.Context, ended <-chan struct{}, timer <-chan time.Time) {
	select {
	case <-ctx.Done():
	case <-ended:
	case <-timer:
	}
}

func (p *Proxy) tamper(resp *http.Response) error {
	c := callOf(resp.Request)
	for _, f := range p.active(c.Request) {
		if f.effect == loseReply && f.hit() {
			return io.ErrUnexpectedEOF
		}
	}
	if c.Verb == "watch" && resp.StatusCode == http.StatusOK {
		resp.Body = p.filterEvents(resp.Request.Context(), c, resp.Body)
	}
	return nil
}

func writeStatus(w http.ResponseWriter, code int) {
	reasons := map[int]string{http.StatusGone: "Expired", http.StatusInternalServerError: "InternalError", http.StatusGatewayTimeout: "Timeout"}
	reason, ok := reasons[code]
	if !ok {
		reason = strings.ReplaceAll(http.StatusText(code), " ", "")
	}
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(code)
	_ = json.NewEncoder(w).Encode(map[string]any{
		"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": http.StatusText(code),
	})
}
