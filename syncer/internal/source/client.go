package source

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/net/http/httpproxy"

	"headway/syncer/internal/credentials"
)

// Some hosts refuse Go's default agent, and some serve charts only to Helm.
const defaultAgent, helmAgent = "headway", "Helm/4.3 (headway)"

// client speaks HTTP for one repository. Credentials, a client certificate and "insecure" apply to its own host and port only.
type client struct {
	at     *remote
	certs  map[string][]byte
	tokens credentials.Source
	// rateLimits are those of the Hub.
	rateLimits *rateLimits
	// demanded is set once the host has asked for credentials that are borrowed.
	demanded atomic.Bool

	mu         sync.Mutex
	transports map[string]*http.Transport
}

func newClient(at *remote, certs map[string][]byte) *client {
	c := &client{at: at, certs: certs, transports: map[string]*http.Transport{}}
	if c.tokens = credentials.ForRepository(at.config.Credentials, at.url.Path, c.do); at.kind == OCI {
		c.tokens = credentials.ForRegistry(at.config.Credentials, *at.url, c.do)
	}
	return c
}

func (c *client) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, transport := range c.transports {
		transport.CloseIdleConnections()
	}
}

func (c *client) http() *http.Client {
	return &http.Client{Transport: c, CheckRedirect: func(req *http.Request, via []*http.Request) error {
		if len(via) >= 10 {
			return errors.New("it redirects more than 10 times")
		}
		if via[len(via)-1].URL.Scheme == "https" && req.URL.Scheme != "https" {
			return errors.New("it redirects from https to plain http")
		}
		// The standard library would send them to another port, or to a subdomain.
		if !sameOrigin(via[0].URL, req.URL) {
			req.Header.Del("Authorization")
		}
		return nil
	}}
}

// rateLimit returns the wait that a host has asked for, while it lasts.
func (c *client) rateLimit(host string) error {
	return c.rateLimits.check(quota{host, c.at.credentials}, c.at.url.String(), time.Now())
}

// RoundTrip counts the answer against the limits of the call. No request passes it while its host has asked for a wait.
func (c *client) RoundTrip(req *http.Request) (*http.Response, error) {
	transport, err := c.transport(req.URL)
	if err != nil {
		return nil, err
	}
	if err := c.rateLimit(hostPort(req.URL)); err != nil {
		return nil, err
	}
	if req.Header.Get("User-Agent") == "" {
		req = req.Clone(req.Context())
		req.Header.Set("User-Agent", defaultAgent)
		if c.at.kind == Chart || c.at.isChart {
			req.Header.Set("User-Agent", helmAgent)
		}
	}
	turnTo(req.Context(), hostPort(req.URL), sameOrigin(c.at.url, req.URL))
	resp, err := transport.RoundTrip(req)
	if err != nil {
		return nil, connectionError(err)
	}
	resp.Body = struct {
		io.Reader
		io.Closer
	}{watched(req.Context(), resp.Body), resp.Body}
	if err := c.rateLimits.note(quota{hostPort(req.URL), c.at.credentials}, c.at.url.String(), resp, time.Now()); err != nil {
		_ = resp.Body.Close()
		return nil, err
	}
	return resp, nil
}

// connectionError leaves out the local port, which would make each try look like a new fault.
func connectionError(err error) error {
	if errors.Is(err, errNotPublic) {
		return errNotPublic // The host is not down for those who may reach it.
	}
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return fmt.Errorf("%w; add the host's CA to argocd-tls-certs-cm", err)
	}
	if op, ok := errors.AsType[*net.OpError](err); ok {
		if op.Op == "remote error" {
			return err // It answered, and refused the client certificate or its absence.
		}
		err = op.Err
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("it closed the connection without an answer")
	}
	return unreachableError{err}
}

func (c *client) transport(to *url.URL) (*http.Transport, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	origin := to.Scheme + "://" + hostPort(to)
	if transport := c.transports[origin]; transport != nil {
		return transport, nil
	}
	config, err := c.tlsConfig(to)
	if err != nil {
		return nil, err
	}
	proxy, err := c.at.proxy()(to)
	if err != nil {
		return nil, err
	}
	dial, route := dialer(), http.ProxyURL(proxy)
	switch {
	case !c.at.public:
	case to.Scheme != "https":
		return nil, errNotPublic
	case proxy == nil:
		dial.Control = dialOnlyPublic
	default:
		route = func(req *http.Request) (*url.URL, error) { return proxy, checkPublic(req.Context(), req.URL) }
	}
	c.transports[origin] = &http.Transport{
		Proxy:               route,
		DialContext:         dial.DialContext,
		TLSClientConfig:     config,
		TLSHandshakeTimeout: time.Minute,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 10 * time.Second},
		IdleConnTimeout:     30 * time.Second,
	}
	return c.transports[origin], nil
}

func (at *remote) proxy() func(*url.URL) (*url.URL, error) {
	if at.config.Proxy == "" {
		return httpproxy.FromEnvironment().ProxyFunc()
	}
	return (&httpproxy.Config{HTTPProxy: at.config.Proxy, HTTPSProxy: at.config.Proxy, NoProxy: at.config.NoProxy}).ProxyFunc()
}

func dialer() *net.Dialer {
	return &net.Dialer{Timeout: time.Minute, Control: func(_, address string, _ syscall.RawConn) error {
		// Clouds hand out the machine's own credentials there, and a URL in git must not be able to read them.
		if to, err := netip.ParseAddrPort(address); err == nil && to.Addr().Unmap().IsLinkLocalUnicast() {
			return errors.New("link-local addresses are refused")
		}
		return nil
	}}
}

func (c *client) tlsConfig(to *url.URL) (*tls.Config, error) {
	config := &tls.Config{MinVersion: tls.VersionTLS12}
	if pem := c.certs[to.Hostname()]; pem != nil {
		roots, err := x509.SystemCertPool()
		if err != nil {
			roots = x509.NewCertPool()
		}
		if !roots.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("the key %s of argocd-tls-certs-cm holds no PEM certificate", to.Hostname())
		}
		config.RootCAs = roots
	}
	if !sameOrigin(c.at.url, to) {
		return config, nil
	}
	repo := c.at.config
	config.InsecureSkipVerify = repo.Insecure
	if repo.TLSClientCertData != "" {
		pair, err := tls.X509KeyPair([]byte(repo.TLSClientCertData), []byte(repo.TLSClientCertKey))
		if err != nil {
			return nil, fmt.Errorf("tlsClientCertData and tlsClientCertKey cannot be used: %w", err)
		}
		config.Certificates = []tls.Certificate{pair}
	}
	return config, nil
}

// request is a call to the repository.
type request struct {
	url    *url.URL
	header http.Header
	// body makes it a POST.
	body []byte
	// anywhere sends the credentials even if url is on another host.
	anywhere bool
}

// send returns only answers of 2xx and 304.
func (c *client) send(ctx context.Context, r request) (*http.Response, error) {
	// A parent's credentials may be good for the parent alone, and a public submodule would then refuse them.
	if c.at.borrowed && !c.demanded.Load() {
		resp, err := c.sendAs(ctx, r, false)
		if !isRefusal(err) {
			return resp, err
		}
		c.demanded.Store(true)
	}
	return c.sendAs(ctx, r, r.anywhere || sameOrigin(c.at.url, r.url))
}

func (c *client) sendAs(ctx context.Context, r request, signedIn bool) (*http.Response, error) {
	if !signedIn {
		return c.sendWith(ctx, r, credentials.Token{})
	}
	for again := false; ; again = true {
		token, err := c.tokens.Token(ctx)
		if err != nil {
			return nil, err
		}
		resp, err := c.sendWith(ctx, r, token)
		if status, _ := errors.AsType[statusError](err); status.code != http.StatusUnauthorized || !c.tokens.Refused(token) || again {
			return resp, err
		}
	}
}

func (c *client) sendWith(ctx context.Context, r request, token credentials.Token) (*http.Response, error) {
	method := http.MethodGet
	if r.body != nil {
		method = http.MethodPost
	}
	req, err := http.NewRequestWithContext(ctx, method, r.url.String(), bytes.NewReader(r.body))
	if err != nil {
		return nil, withoutURL(err)
	}
	if r.header != nil {
		req.Header = r.header.Clone()
	}
	token.Authorize(req)
	return c.do(req)
}

func (c *client) do(req *http.Request) (*http.Response, error) {
	resp, err := c.http().Do(req)
	if err != nil {
		return nil, withoutURL(err)
	}
	if resp.StatusCode/100 == 2 || resp.StatusCode == http.StatusNotModified {
		return resp, nil
	}
	_ = resp.Body.Close()
	return nil, errStatus(resp.StatusCode, resp.Request.Header.Get("Authorization") != "")
}

// withoutURL drops the URL that net/http adds, whose query may be a token.
func withoutURL(err error) error {
	if wrapper, ok := errors.AsType[*url.Error](err); ok {
		return wrapper.Err
	}
	return err
}

// statusError never quotes the body of the answer, which could echo a credential or be any page that Headway can reach.
type statusError struct {
	code     int
	signedIn bool
}

func errStatus(code int, signedIn bool) error {
	err := statusError{code, signedIn}
	switch code {
	case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout:
		return unreachableError{err}
	}
	return err
}

// isRefusal says whether err is one of the answers that hosts give for a repository that the caller may not see.
func isRefusal(err error) bool {
	status, _ := errors.AsType[statusError](err)
	return status.code == http.StatusUnauthorized || status.code == http.StatusForbidden || status.code == http.StatusNotFound
}

func (e statusError) Error() string {
	answer := fmt.Sprintf("it answered %d %s", e.code, http.StatusText(e.code))
	refused := e.code == http.StatusUnauthorized || e.code == http.StatusForbidden
	switch {
	case refused && e.signedIn:
		return answer + ": authentication failed; check the credentials in its Secret"
	case refused:
		return answer + ": authentication is required; add a repository Secret with credentials"
	case e.code == http.StatusNotFound:
		return answer + "; check the URL, and that the credentials may read it"
	}
	return answer
}
