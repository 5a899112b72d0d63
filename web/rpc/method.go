// Package rpc describes the methods of the API apart from how they travel. A method is a function from a typed
// request to a typed reply. web/rest serves it as JSON, and web/grpc as protobuf, by the tags of those types.
package rpc

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"

	"headway/web/auth"
	"headway/web/service"
)

// Method is one use case as the API has it.
type Method struct {
	// Name is that of gRPC, such as "application.ApplicationService/Sync". One that only REST has, has none.
	Name    string
	Summary string
	Rule    auth.Rule
	Routes  Routes
	Handler
}

// Service puts the name of a gRPC service before those of its methods.
func Service(name string, methods ...Method) []Method {
	for i := range methods {
		methods[i].Name = name + "/" + methods[i].Name
	}
	return methods
}

// Route is where REST has a method. A {placeholder} names a field of the request by its JSON path, and {placeholder...} takes the rest.
type Route struct {
	Verb, Pattern string
	// Body is the JSON name of the field that the body is, or "*" for the whole request. Other fields come from the query.
	Body string
}

// Routes may be empty, for a method that REST has under another name.
type Routes []Route

// Get is the route of a read.
func Get(pattern string) Routes { return Routes{{Verb: http.MethodGet, Pattern: pattern}} }

// Delete is the route of a removal.
func Delete(pattern string) Routes { return Routes{{Verb: http.MethodDelete, Pattern: pattern}} }

// Post is a route with a body, or with an empty name of one without.
func Post(pattern, body string) Routes { return Routes{{http.MethodPost, pattern, body}} }

// Put is the route of a replacement.
func Put(pattern, body string) Routes { return Routes{{http.MethodPut, pattern, body}} }

// Patch is the route of a partial change.
func Patch(pattern, body string) Routes { return Routes{{http.MethodPatch, pattern, body}} }

// Conn is one call, as an adapter has it.
type Conn interface {
	// Receive fills in the next request, a pointer to the Handler's Request. An upload ends with io.EOF.
	Receive(request any) error
	// Send takes a value of the Handler's Reply.
	Send(reply any) error
	// Ping keeps an idle stream open, and lets its caller know that it has begun.
	Ping() error
	Header() http.Header
}

// Handler is the typed function of a method.
type Handler struct {
	Request, Reply reflect.Type
	// Streams marks a method with many replies, and Uploads one with many requests.
	Streams, Uploads bool

	// serve calls admit with the first request, before anything else.
	serve func(ctx context.Context, conn Conn, admit admitter) error
}

type admitter func(ctx context.Context, request any) (context.Context, error)

// AppRequest is the request of a method whose rule is about an app.
type AppRequest interface{ App() service.AppRef }

type connKey struct{}

// Serve answers a call, if the method's rule lets the caller in.
func (m *Method) Serve(ctx context.Context, s *service.Service, conn Conn) error {
	return m.serve(context.WithValue(ctx, connKey{}, conn), conn, func(ctx context.Context, request any) (context.Context, error) {
		var app service.AppRef
		if named, ok := request.(AppRequest); ok {
			app = named.App()
		}
		return s.Admit(ctx, m.Rule, app, m.Name)
	})
}

// SetHeader sets one of the reply to the call that ctx is of.
func SetHeader(ctx context.Context, name, value string) {
	if conn, ok := ctx.Value(connKey{}).(Conn); ok {
		conn.Header().Set(name, value)
	}
}

func handler[Q, R any](run func(context.Context, Q, Conn) error) Handler {
	return Handler{Request: reflect.TypeFor[Q](), Reply: reflect.TypeFor[R](), serve: func(ctx context.Context, conn Conn, admit admitter) error {
		var request Q
		if err := conn.Receive(&request); err != nil {
			return err
		}
		ctx, err := admit(ctx, request)
		if err != nil {
			return err
		}
		return run(ctx, request, conn)
	}}
}

func reply[R any](conn Conn, value R, err error) error {
	if err != nil {
		return err
	}
	return conn.Send(value)
}

// Unary is a method with one request and one reply.
func Unary[Q, R any](answer func(context.Context, Q) (R, error)) Handler {
	return handler[Q, R](func(ctx context.Context, request Q, conn Conn) error {
		value, err := answer(ctx, request)
		return reply(conn, value, err)
	})
}

// Streaming is a method that sends replies until it returns.
func Streaming[Q, R any](run func(context.Context, Q, Stream[R]) error) Handler {
	h := handler[Q, R](func(ctx context.Context, request Q, conn Conn) error { return run(ctx, request, Stream[R]{conn}) })
	h.Streams = true
	return h
}

// Uploading is a method that is given its first request, and gets the others from next.
func Uploading[Q, R any](answer func(ctx context.Context, first Q, next func() (Q, error)) (R, error)) Handler {
	h := handler[Q, R](func(ctx context.Context, first Q, conn Conn) error {
		value, err := answer(ctx, first, func() (request Q, err error) { return request, conn.Receive(&request) })
		return reply(conn, value, err)
	})
	h.Uploads = true
	return h
}

// Empty stands for no parameters, or for the reply {}.
type Empty struct{}

// OnApp is a method that needs nothing but the app's ID, and answers {}.
func OnApp(do func(ctx context.Context, id string) error) Handler {
	return Unary(func(ctx context.Context, _ service.AppRef) (Empty, error) {
		return Empty{}, do(ctx, service.AppOf(ctx).ID)
	})
}

// List is Argo CD's envelope for a collection of objects.
type List[T any] struct {
	Metadata Empty `json:"metadata" pb:"1"`
	Items    []T   `json:"items" pb:"2"`
}

// ListOf gives [] rather than null for no items, which jq's .items[] needs.
func ListOf[T any](items []T) List[T] { return List[T]{Items: append([]T{}, items...)} }

// Items is its envelope for any other collection.
type Items[T any] struct {
	Items []T `json:"items" pb:"1"`
}

// ItemsOf is ListOf for Items.
func ItemsOf[T any](items []T) Items[T] { return Items[T]{append([]T{}, items...)} }

// Integer is a whole number that may be quoted, as Argo CD's API takes one.
type Integer int64

// UnmarshalJSON reads 7 and "7" alike.
func (n *Integer) UnmarshalJSON(data []byte) error {
	var number json.Number
	if err := json.Unmarshal(data, &number); err != nil || number == "" {
		return err
	}
	value, err := number.Int64()
	*n = Integer(value)
	return err
}
