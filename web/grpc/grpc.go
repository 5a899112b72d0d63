// Package grpc serves Argo CD's methods over gRPC and gRPC-Web, with reflection.
package grpc

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math"
	"net/http"
	"strings"

	"connectrpc.com/connect"

	"headway/syncer/model"
	"headway/web/auth"
	"headway/web/rpc"
	"headway/web/service"
)

const (
	// maxMessage is above the largest object that Kubernetes stores.
	maxMessage = 4 << 20
	// framing is what a body has beside its one message.
	framing = 5
)

// Config is all that a Server is given.
type Config struct {
	Service *service.Service
	Methods []rpc.Method
	Log     *slog.Logger
}

// Server answers calls whose context has their caller.
type Server struct {
	config   Config
	handlers map[string]http.Handler
	// rules go by the method's path. One that is not known needs a caller who is signed in.
	rules  map[string]auth.Rule
	errors *connect.ErrorWriter
}

// Is reports whether a request is one of gRPC or gRPC-Web.
func Is(r *http.Request) bool {
	return r.Method == http.MethodPost && strings.HasPrefix(r.Header.Get("Content-Type"), "application/grpc")
}

// New serves the methods that have a name.
func New(c Config) *Server {
	// Argo CD's gRPC-Web client passes on that it accepts gzip, and then cannot read it.
	options := connect.WithHandlerOptions(connect.WithCodec(frames{}), connect.WithReadMaxBytes(maxMessage), connect.WithCompressMinBytes(math.MaxInt))
	s := &Server{config: c, handlers: map[string]http.Handler{}, rules: map[string]auth.Rule{}, errors: connect.NewErrorWriter(options)}
	for i := range c.Methods {
		m, path := &c.Methods[i], "/"+c.Methods[i].Name
		s.handlers[path], s.rules[path] = s.handler(m, path, options), m.Rule
	}
	reflection := newReflection(c.Methods)
	for _, version := range []string{"v1", "v1alpha"} {
		path := "/grpc.reflection." + version + ".ServerReflection/ServerReflectionInfo"
		s.handlers[path] = connect.NewBidiStreamHandler(path, reflection.serve, options)
	}
	return s
}

// Rule is the least that a caller needs before a request's body is read.
func (s *Server) Rule(r *http.Request) auth.Rule {
	if s.rules[r.URL.Path] == auth.Public() {
		return auth.Public()
	}
	return auth.Filtered()
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if handler, ok := s.handlers[r.URL.Path]; ok {
		handler.ServeHTTP(w, r)
		return
	}
	s.Refuse(w, r, model.Errorf(model.Unsupported, "unknown method %s", r.URL.Path))
}

// Refuse answers with an error.
func (s *Server) Refuse(w http.ResponseWriter, r *http.Request, err error) {
	_ = s.errors.Write(w, r, s.coded(r.Context(), r.URL.Path, err)) // The caller has left.
}

func (s *Server) coded(ctx context.Context, path string, err error) error {
	if own, ok := errors.AsType[*connect.Error](err); ok && model.CodeOf(err) == model.Internal {
		return own
	}
	switch {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		// If the caller is still there, it is Headway that stops, and clients then connect again.
		return connect.NewError(connect.CodeUnavailable, ctx.Err())
	case rpc.IsBug(err):
		s.config.Log.ErrorContext(ctx, "a request failed", "method", path, "error", err)
	}
	failure := rpc.FailureOf(err)
	return connect.NewError(connect.Code(failure.Code), errors.New(failure.Message))
}

// handler serves a method with one reply as a stream too, which is the same on the wire.
func (s *Server) handler(m *rpc.Method, path string, options connect.HandlerOption) http.Handler {
	if m.Uploads {
		return connect.NewClientStreamHandler(path, func(ctx context.Context, in *connect.ClientStream[frame]) (*connect.Response[frame], error) {
			response := connect.NewResponse(&frame{})
			c := &conn{header: response.Header(), send: func(reply *frame) error { response.Msg = reply; return nil }, receive: func() (*frame, error) {
				if !in.Receive() {
					return nil, cmp.Or(in.Err(), io.EOF)
				}
				return in.Msg(), nil
			}}
			return response, s.coded(ctx, path, m.Serve(ctx, s.config.Service, c))
		}, options)
	}
	handler := connect.NewServerStreamHandler(path, func(ctx context.Context, in *connect.Request[frame], out *connect.ServerStream[frame]) error {
		c := &conn{header: out.ResponseHeader(), send: out.Send, receive: func() (*frame, error) { return in.Msg, nil }}
		return s.coded(ctx, path, m.Serve(ctx, s.config.Service, c))
	}, options)
	// Without this, all of a message that is too large would be read before it is refused.
	return http.MaxBytesHandler(handler, maxMessage+framing)
}

// conn is an rpc.Conn.
type conn struct {
	header  http.Header
	receive func() (*frame, error)
	// send takes nil for the headers alone.
	send func(*frame) error
}

func (c *conn) Header() http.Header { return c.header }

func (c *conn) Ping() error { return c.send(nil) }

func (c *conn) Receive(request any) error {
	next, err := c.receive()
	if err != nil {
		return err
	}
	if err := Unmarshal(next.data, request); err != nil {
		return model.Errorf(model.Invalid, "the request is not the message that this method takes: %w", err)
	}
	return nil
}

var protobuf = rpc.NewEncoding(Marshal)

func (c *conn) Send(reply any) error {
	data, err := protobuf.Of(reply)
	if err != nil {
		return err
	}
	return c.send(&frame{bytes.Clone(data)}) // connect reuses the bytes as a buffer.
}

// frame is a message as it travels.
type frame struct{ data []byte }

// frames is a connect.Codec that leaves messages as they are.
type frames struct{}

func (frames) Name() string { return "proto" }

func (frames) Marshal(message any) ([]byte, error) {
	if f, ok := message.(*frame); ok {
		return f.data, nil
	}
	return nil, fmt.Errorf("%T is no frame", message)
}

func (frames) Unmarshal(data []byte, message any) error {
	f, ok := message.(*frame)
	if !ok {
		return fmt.Errorf("%T is no frame", message)
	}
	f.data = bytes.Clone(data)
	return nil
}
