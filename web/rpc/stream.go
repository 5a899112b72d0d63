package rpc

import (
	"context"
	"time"

	"headway/syncer/changes"
	"headway/web/auth"
	"headway/web/service"
)

// heartbeat is how often an idle stream checks its caller's token, and keeps a proxy from cutting it.
const heartbeat = 10 * time.Second

// pushPace is the time between two pushes of a stream. Each one carries present state, so nothing queues.
var pushPace = changes.Pace{Least: 100 * time.Millisecond, Each: 20 * time.Millisecond, Most: 4 * time.Second}

// Stream takes the replies of a method that has many.
type Stream[T any] struct{ conn Conn }

// Send sends one.
func (s Stream[T]) Send(reply T) error { return s.conn.Send(reply) }

// Ping tells the caller that the stream is open, when there is nothing to send.
func (s Stream[T]) Ping() error { return s.conn.Ping() }

// Follow calls push now and after each change, with the caller's permissions of that moment, until it fails or ctx ends.
// It follows what push reads. If nothing but some apps has changed since the last call, only has their IDs.
func (s Stream[T]) Follow(ctx context.Context, apps *service.Apps, push func(ctx context.Context, only []string) error) error {
	beat, watcher := time.NewTicker(heartbeat), apps.Watch()
	defer beat.Stop()
	defer watcher.Close()
	for first := true; ; first = false {
		only, more := watcher.Take()
		if more || first {
			only = nil
		}
		caller, err := auth.From(ctx).Recheck(ctx)
		if err != nil {
			return err
		}
		if err := push(caller.Context(watcher.Context(ctx)), only); err != nil {
			return err
		}
		rested := pushPace.Rest()
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-watcher.Woken():
		case <-beat.C:
			if err := s.Ping(); err != nil {
				return err
			}
		}
		<-rested
	}
}

// Relay sends what comes until replies is closed, or the caller's token ends.
func (s Stream[T]) Relay(ctx context.Context, replies <-chan T) (err error) {
	beat := time.NewTicker(heartbeat)
	defer beat.Stop()
	for err == nil {
		select {
		case reply, more := <-replies:
			if !more {
				return nil
			}
			err = s.Send(reply)
		case <-beat.C:
			if _, err = auth.From(ctx).Recheck(ctx); err == nil {
				err = s.Ping()
			}
		}
	}
	return err
}
