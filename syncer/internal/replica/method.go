// Package replica carries calls between the replicas of one Headway: JSON over HTTP/2, with one key that all of them hold.
// It knows nothing of what is called. Who may do what has been checked by the replica that took the request.
package replica

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptrace"
	"strconv"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/model"
)

// sessionHeader names the replica that is meant, as another may have come to have its address.
const sessionHeader = "Headway-Session"

// ErrNoAnswer means that it is not known whether a call was carried out.
var ErrNoAnswer = errors.New("no answer")

// Server answers the other replicas.
type Server struct {
	credentials *Credentials
	session     func() types.UID
	mux         *http.ServeMux
}

// NewServer takes the means to tell which session this process is in.
func NewServer(credentials *Credentials, session func() types.UID) *Server {
	return &Server{credentials: credentials, session: session, mux: http.NewServeMux()}
}

// Serve returns when ctx ends.
func (s *Server) Serve(ctx context.Context, listener net.Listener, log *slog.Logger) error {
	server := &http.Server{
		Handler: s.mux, TLSConfig: s.credentials.config(), ReadHeaderTimeout: 10 * time.Second, HTTP2: &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		BaseContext: func(net.Listener) context.Context { return ctx }, ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	defer context.AfterFunc(ctx, func() { _ = server.Close() })()
	if err := server.ServeTLS(listener, "", ""); ctx.Err() == nil {
		return fmt.Errorf("serve the other replicas: %w", err)
	}
	return nil
}

// Stream is a method whose reply is bytes that come over time.
type Stream[In any] struct{ name string }

// OfferStream has the server answer with what open returns. Releases call each other by name.
func OfferStream[In any](s *Server, name string, open func(context.Context, In) (io.ReadCloser, error)) Stream[In] {
	s.mux.HandleFunc("POST /"+name, func(w http.ResponseWriter, r *http.Request) {
		var in In
		var reply io.ReadCloser
		err := json.NewDecoder(r.Body).Decode(&in)
		if types.UID(r.Header.Get(sessionHeader)) != s.session() {
			err = model.Errorf(model.Unavailable, "%w", model.ErrElsewhere)
		} else if err == nil {
			reply, err = open(r.Context(), in)
		}
		if err != nil {
			w.WriteHeader(http.StatusConflict)
			_ = json.NewEncoder(w).Encode(model.FailureOf(err)) // The caller has left.
			return
		}
		defer func() { _ = reply.Close() }()
		out := flusher{w, http.NewResponseController(w)}
		if _, err = out.Write(nil); err == nil {
			_, err = io.Copy(out, reply)
		}
		if err != nil {
			w.Header().Set(http.TrailerPrefix+failureTrailer, strconv.QuoteToASCII(err.Error()))
		}
	})
	return Stream[In]{name}
}

// failureTrailer tells a stream that broke from one that has ended.
const failureTrailer = "Headway-Failure"

type flusher struct {
	io.Writer
	*http.ResponseController
}

func (f flusher) Write(data []byte) (int, error) {
	n, err := f.Writer.Write(data)
	return n, cmp.Or(err, f.Flush())
}

// Method has one reply.
type Method[In, Out any] struct{ stream Stream[In] }

// Offer has the server answer with answer.
func Offer[In, Out any](s *Server, name string, answer func(context.Context, In) (Out, error)) Method[In, Out] {
	return Method[In, Out]{OfferStream(s, name, func(ctx context.Context, in In) (io.ReadCloser, error) {
		out, err := answer(ctx, in)
		if err != nil {
			return nil, err
		}
		data, err := json.Marshal(out)
		return io.NopCloser(bytes.NewReader(data)), err
	})}
}

// Client calls one session of another replica.
type Client struct {
	address   string
	session   types.UID
	transport *http.Transport
	// life ends all calls.
	life context.Context
	end  context.CancelFunc
}

// NewClient makes no call. It must be closed.
func NewClient(credentials *Credentials, address string, session types.UID) *Client {
	life, end := context.WithCancel(context.Background())
	return &Client{address: address, session: session, life: life, end: end, transport: &http.Transport{
		DialContext: (&net.Dialer{Timeout: 5 * time.Second}).DialContext, TLSClientConfig: credentials.config(), TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2: true, HTTP2: &http.HTTP2Config{SendPingTimeout: 15 * time.Second},
	}}
}

// Close ends the calls in flight too.
func (c *Client) Close() {
	c.end()
	c.transport.CloseIdleConnections()
}

// Open fails with model.ErrElsewhere if the call was never sent, and with ErrNoAnswer if it may have been.
func (s Stream[In]) Open(ctx context.Context, c *Client, in In) (io.ReadCloser, error) {
	data, err := json.Marshal(in)
	if err != nil {
		return nil, err
	}
	var sent atomic.Bool
	call, cancel := context.WithCancel(httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{WroteHeaders: func() { sent.Store(true) }}))
	stop := context.AfterFunc(c.life, cancel)
	body := &reply{end: func() {
		stop()
		cancel()
	}}
	req, err := http.NewRequestWithContext(call, http.MethodPost, "https://"+c.address+"/"+s.name, bytes.NewReader(data))
	if err == nil {
		req.Header.Set(sessionHeader, string(c.session))
		body.Response, err = c.transport.RoundTrip(req) //nolint:bodyclose // The reply closes it.
	}
	if err != nil {
		body.end()
		return nil, c.lost(ctx, err, sent.Load())
	}
	if body.StatusCode == http.StatusOK {
		return body, nil
	}
	defer func() { _ = body.Close() }()
	var failure model.Failure
	if body.StatusCode != http.StatusConflict || json.NewDecoder(body).Decode(&failure) != nil {
		return nil, model.Errorf(model.Unavailable, "the replica at %s answers %s to %s; it may run another release", c.address, body.Status, s.name)
	}
	return nil, failure.Err()
}

func (c *Client) lost(ctx context.Context, err error, sent bool) error {
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case sent:
		return model.Errorf(model.Unavailable, "the replica at %s gave %w, so it is not known whether it did what was asked: %w", c.address, ErrNoAnswer, err)
	}
	return model.Errorf(model.Unavailable, "%w, and the replica at %s cannot be reached: %w", model.ErrElsewhere, c.address, err)
}

type reply struct {
	*http.Response
	end func()
}

func (r *reply) Read(data []byte) (int, error) {
	n, err := r.Body.Read(data)
	if errors.Is(err, io.EOF) {
		if text, absent := strconv.Unquote(r.Trailer.Get(failureTrailer)); absent == nil {
			err = errors.New(text)
		}
	}
	return n, err
}

func (r *reply) Close() error {
	defer r.end()
	return r.Body.Close()
}

// Call fails as Open does.
func (m Method[In, Out]) Call(ctx context.Context, c *Client, in In) (out Out, err error) {
	body, err := m.stream.Open(ctx, c, in)
	if err != nil {
		return out, err
	}
	defer func() { _ = body.Close() }()
	if err := json.NewDecoder(body).Decode(&out); err != nil {
		return out, c.lost(ctx, err, true)
	}
	return out, nil
}
