package rest

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"time"

	"headway/web/auth"
	"headway/web/service"
)

const (
	linesType = "application/x-ndjson"
	// pushPause spaces out the pushes of a stream. Each one carries present state, so nothing queues.
	pushPause = 100 * time.Millisecond
	// heartbeat is how often an idle stream checks its caller's permissions, and keeps a proxy from cutting it.
	heartbeat    = 10 * time.Second
	writeTimeout = 30 * time.Second
)

// Line is one line of a stream. One with an Error is the last.
type Line[T any] struct {
	Result *T       `json:"result,omitempty"`
	Error  *Failure `json:"error,omitempty"`
}

// stream writes one JSON value a line, or server-sent events to a caller who asks for those.
type stream[T any] struct {
	w            http.ResponseWriter
	events, open bool
}

// streamed makes a handler of a function that sends values until it returns.
func streamed[P, T any](run func(context.Context, P, *stream[T]) error) handler {
	h := raw(linesType, func(w http.ResponseWriter, r *http.Request, params P) error {
		out := &stream[T]{w: w, events: strings.Contains(r.Header.Get("Accept"), "text/event-stream")}
		err := run(r.Context(), params, out)
		if !out.open {
			return err
		}
		if err != nil && r.Context().Err() == nil {
			_, failure := failureOf(err)
			_ = out.write(Line[T]{Error: &failure}) // The caller has left.
		}
		return nil
	})
	h.reply = reflect.TypeFor[Line[T]]()
	return h
}

func (s *stream[T]) send(result T) error { return s.write(Line[T]{Result: &result}) }

func (s *stream[T]) write(line Line[T]) error {
	data, err := json.Marshal(line)
	if err != nil {
		return err
	}
	if s.events {
		return s.put("data: " + string(data) + "\n\n")
	}
	return s.put(string(data) + "\n")
}

// ping sends what a reader skips. It is a space, not an empty line, for those that parse each line.
func (s *stream[T]) ping() error {
	if s.events {
		return s.put(":\n\n")
	}
	return s.put(" ")
}

func (s *stream[T]) put(text string) error {
	if !s.open {
		s.open = true
		s.w.Header().Set("Content-Type", linesType)
		if s.events {
			s.w.Header().Set("Content-Type", "text/event-stream")
		}
		s.w.Header().Set("X-Accel-Buffering", "no")
	}
	control := http.NewResponseController(s.w)
	_ = control.SetWriteDeadline(time.Now().Add(writeTimeout)) // Without one, a stalled reader only holds its own stream.
	defer func() { _ = control.SetWriteDeadline(time.Time{}) }()
	if _, err := fmt.Fprint(s.w, text); err != nil {
		return err
	}
	return control.Flush()
}

// follow calls push now and after each change, with the caller's permissions of that moment, until it fails or ctx ends.
func (s *stream[T]) follow(ctx context.Context, apps *service.Apps, push func(context.Context) error) error {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for {
		changed := apps.Changed()
		caller, err := auth.From(ctx).Recheck(ctx)
		if err != nil {
			return err
		}
		if err := push(caller.Context(ctx)); err != nil {
			return err
		}
		rested := time.After(pushPause)
		select {
		case <-ctx.Done():
			return nil
		case <-changed:
		case <-beat.C:
			if err := s.ping(); err != nil {
				return err
			}
		}
		<-rested
	}
}
