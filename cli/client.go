package cli

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"headway/web"
	"headway/web/rest"
	"headway/web/rpc"
)

const (
	// answerTimeout is above the time that a hard refresh of a large app can take.
	answerTimeout = 5 * time.Minute
	// streamSilence is three missed heartbeats.
	streamSilence = 35 * time.Second
)

// client calls the API. It connects on first use, once the flags have been read.
type client struct {
	options options

	address string
	server  savedServer
	http    *http.Client
}

func (c *client) connect() error {
	if c.http != nil {
		return nil
	}
	o, err := c.options.withEnvironment()
	if err != nil {
		return err
	}
	saved, err := loadConfig()
	if err != nil {
		return err
	}
	if c.address, err = o.address(saved); err != nil {
		return err
	}
	if c.server, err = o.over(saved.Servers[c.address]); err != nil {
		return err
	}
	trust := &tls.Config{MinVersion: tls.VersionTLS12, InsecureSkipVerify: c.server.Insecure}
	if c.server.CA != "" {
		trust.RootCAs = x509.NewCertPool()
		if !trust.RootCAs.AppendCertsFromPEM([]byte(c.server.CA)) {
			return fmt.Errorf("--server-crt: %s holds no PEM certificate", o.caFile)
		}
	}
	c.http = &http.Client{
		Transport: &http.Transport{
			Proxy: http.ProxyFromEnvironment, TLSClientConfig: trust, TLSHandshakeTimeout: 15 * time.Second, ResponseHeaderTimeout: answerTimeout,
		},
		// Following one would turn a POST into a GET that seems to succeed.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return nil
}

// over lays the options over what login saved.
func (o options) over(server savedServer) (savedServer, error) {
	server.Token, server.Insecure = cmp.Or(o.token, server.Token), o.insecure || server.Insecure && o.caFile == ""
	if len(o.headers) > 0 {
		server.Headers = o.headers
	}
	for _, header := range server.Headers {
		if !strings.Contains(header, ":") {
			return server, errors.New(`--header must be of the form "Name: value"`)
		}
	}
	if o.caFile != "" {
		ca, err := os.ReadFile(o.caFile)
		if err != nil {
			return server, fmt.Errorf("--server-crt: %w", err)
		}
		server.CA = string(ca)
	}
	return server, nil
}

// request is one call. body is sent as JSON unless it is nil.
type request struct {
	method, path string
	query        url.Values
	body         any
}

// refusal is an answer other than success.
type refusal struct {
	status  int
	message string
}

func (r *refusal) Error() string { return r.message }

// statusOf returns the HTTP status of a refusal, and 0 for any other error.
func statusOf(err error) int {
	if refused, ok := errors.AsType[*refusal](err); ok {
		return refused.status
	}
	return 0
}

// open returns the response to a request that succeeded.
func (c *client) open(ctx context.Context, r request) (*http.Response, error) {
	if err := c.connect(); err != nil {
		return nil, err
	}
	req, err := c.build(ctx, r)
	if err != nil {
		return nil, err
	}
	resp, err := c.http.Do(req)
	if err != nil {
		return nil, exitError{exitServer, c.explain(err)}
	}
	if resp.StatusCode == http.StatusOK {
		return resp, nil
	}
	defer resp.Body.Close()
	return nil, exitError{exitServer, c.refusalOf(r, resp)}
}

func (c *client) refusalOf(r request, resp *http.Response) *refusal {
	var failure rpc.Failure
	own := json.NewDecoder(io.LimitReader(resp.Body, 1<<20)).Decode(&failure) == nil && failure.Code != 0 && failure.Error != ""
	switch {
	case !own:
		failure.Message = fmt.Sprintf("%s answered %s; is that Headway's address, with its scheme and base path?", c.address, resp.Status)
	case resp.StatusCode == http.StatusUnauthorized && !strings.HasPrefix(r.path, sessionPath):
		failure.Message += "; run headway login " + c.address
	case resp.Header.Get(rest.HiddenHeader) != "":
		failure.Message += ": it does not exist, or you may not see it"
	}
	return &refusal{status: resp.StatusCode, message: failure.Message}
}

func (c *client) build(ctx context.Context, r request) (*http.Request, error) {
	var body []byte
	if r.body != nil {
		var err error
		if body, err = json.Marshal(r.body); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, r.method, c.address+r.path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.URL.RawQuery = r.query.Encode()
	req.Header.Set("Content-Type", "application/json")
	for _, header := range c.server.Headers {
		name, value, _ := strings.Cut(header, ":")
		req.Header.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	switch {
	case c.server.Token == "":
	case req.Header.Get("Authorization") == "":
		req.Header.Set("Authorization", "Bearer "+c.server.Token)
	default: // That header is taken by a proxy's own credentials.
		req.Header.Add("Cookie", "argocd.token="+c.server.Token)
	}
	return req, nil
}

func (c *client) explain(err error) error {
	if failed, ok := errors.AsType[*url.Error](err); ok {
		err = failed.Err
	}
	hint := ""
	if errors.Is(err, http.ErrSchemeMismatch) {
		hint = "; use an http:// URL, or --plaintext"
	} else if refused, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		if hint = "; pass its CA with --server-crt"; slices.ContainsFunc(refused.UnverifiedCertificates, web.IsMadeUp) {
			hint = "; it was given no certificate, so use an http:// URL, or --plaintext"
		}
	}
	return fmt.Errorf("call %s: %w%s", c.address, err, hint)
}

// call sends a request, and returns its reply.
func call[T any](ctx context.Context, c *client, r request) (T, error) {
	var reply T
	resp, err := c.open(ctx, r)
	if err != nil {
		return reply, err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(resp.Body).Decode(&reply); err != nil {
		return reply, exitError{exitServer, fmt.Errorf("the answer of %s is not Headway's, or was cut short: %w", c.address, err)}
	}
	return reply, nil
}

// do sends a request whose reply says nothing more.
func (c *client) do(ctx context.Context, r request) error {
	_, err := call[struct{}](ctx, c, r)
	return err
}

var errSilent = errors.New("the server has gone silent")

// read hands each value of a stream to each, until that returns false.
func read[T any](ctx context.Context, c *client, r request, each func(T) bool) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(streamSilence, func() { cancel(errSilent) })
	defer silence.Stop()
	resp, err := c.open(ctx, r)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	for decoder := json.NewDecoder(io.TeeReader(resp.Body, postpone{silence})); ; {
		var line rest.Line[T]
		if err := decoder.Decode(&line); err != nil {
			return exitError{exitServer, fmt.Errorf("the stream from %s broke off: %w", c.address, err)}
		}
		if line.Error != nil {
			return exitError{exitServer, &refusal{status: http.StatusOK, message: line.Error.Message}}
		}
		// A slow reader of the output, such as a pager, is no silence of the server's.
		silence.Stop()
		if line.Result != nil && !each(*line.Result) {
			return nil
		}
		silence.Reset(streamSilence)
	}
}

// postpone restarts a timer whenever bytes pass.
type postpone struct{ timer *time.Timer }

func (p postpone) Write(data []byte) (int, error) {
	p.timer.Reset(streamSilence)
	return len(data), nil
}
