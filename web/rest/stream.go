package rest

import (
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"slices"
	"strings"
	"time"

	"headway/syncer/model"
	"headway/web/rpc"
)

const (
	jsonType     = "application/json"
	linesType    = "application/x-ndjson"
	writeTimeout = 30 * time.Second
)

// Line is one line of a stream. One with an Error is the last.
type Line[T any] struct {
	Result *T           `json:"result,omitempty"`
	Error  *rpc.Failure `json:"error,omitempty"`
}

// conn is an rpc.Conn. A stream is one JSON value a line, or server-sent events for a caller who asks for those.
type conn struct {
	w        http.ResponseWriter
	r        *http.Request
	endpoint *endpoint
	// uploads is set for a method whose body is many requests.
	uploads *json.Decoder
	// open is set once a stream has begun.
	streams, events, open bool
}

func newConn(w http.ResponseWriter, r *http.Request, e *endpoint, m *rpc.Method) *conn {
	c := &conn{w: w, r: r, endpoint: e, streams: m.Streams, events: strings.Contains(r.Header.Get("Accept"), "text/event-stream")}
	if m.Uploads {
		c.uploads = json.NewDecoder(r.Body)
	}
	return c
}

func (c *conn) Header() http.Header { return c.w.Header() }

func (c *conn) Receive(request any) error {
	if c.uploads == nil {
		return bind(c.r, c.endpoint.Route, reflect.ValueOf(request).Elem())
	}
	if err := c.uploads.Decode(request); err != nil {
		return model.Errorf(model.Invalid, "the body is not the JSON that this route takes: %w", err)
	}
	return nil
}

func (c *conn) Send(reply any) error {
	data, err := rpc.JSON.Of(reply)
	if c.streams {
		data = slices.Concat([]byte(`{"result":`), data, []byte("}")) // A Line, with no second pass over the result.
	}
	if fields := c.r.URL.Query().Get("fields"); fields != "" && err == nil {
		data, err = selectFields(data, fields)
	}
	switch {
	case err != nil:
		return err
	case c.streams:
		return c.putLine(data)
	}
	writeJSON(c.w, data)
	return nil
}

func writeJSON(w http.ResponseWriter, data []byte) {
	w.Header().Set("Content-Type", jsonType)
	_, _ = w.Write(append(data, '\n')) // The caller has left.
}

// finish returns the failure of a call, unless its stream has begun, which then ends with it.
func (c *conn) finish(err error) error {
	if !c.open {
		return err
	}
	if err != nil && c.r.Context().Err() == nil {
		data, _ := json.Marshal(Line[rpc.Empty]{Error: new(rpc.FailureOf(err))}) // It has only strings and a number.
		_ = c.putLine(data)                                                      // The caller has left.
	}
	return nil
}

func (c *conn) putLine(data []byte) error {
	if c.events {
		return c.put("data: %s\n\n", data)
	}
	return c.put("%s\n", data)
}

// Ping sends what a reader skips. It is a space, not an empty line, for those that parse each line.
func (c *conn) Ping() error {
	if c.events {
		return c.put(":\n\n")
	}
	return c.put(" ")
}

func (c *conn) put(format string, args ...any) error {
	if !c.open {
		c.open = true
		c.w.Header().Set("Content-Type", linesType)
		if c.events {
			c.w.Header().Set("Content-Type", "text/event-stream")
		}
		c.w.Header().Set("X-Accel-Buffering", "no")
	}
	control := http.NewResponseController(c.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // Without one, a stalled reader only holds its own stream.
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if _, err := fmt.Fprintf(c.w, format, args...); err != nil {
		return err
	}
	return control.Flush()
}
