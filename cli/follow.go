package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rest"
)

// outage is how long a wait outlasts a server that is away, as during a restart.
const outage = 2 * time.Minute

// follower waits on apps for a command, under its --timeout and -o.
type follower struct {
	client  *client
	cmd     *cobra.Command
	timeout timeout
	output  *format
}

func (f *follower) addFlags(cmd *cobra.Command) {
	f.addTimeout(cmd)
	f.output = formatFlag(cmd)
}

// addTimeout is addFlags for a command that leaves no app to print.
func (f *follower) addTimeout(cmd *cobra.Command) {
	f.cmd, f.output = cmd, &format{}
	cmd.Flags().Var(&f.timeout, "timeout", "give up after so many seconds, or a time such as 5m; the server's work goes on")
}

// timeout is a flag for a duration, in which a bare number is seconds, as argocd has it.
type timeout time.Duration

func (t *timeout) Type() string   { return "duration" }
func (t *timeout) String() string { return time.Duration(*t).String() }

func (t *timeout) Set(text string) error {
	limit, err := time.ParseDuration(text)
	if err != nil {
		limit, err = time.ParseDuration(text + "s")
	}
	if err != nil || limit < 0 {
		return errors.New("expected seconds, or a time such as 5m")
	}
	*t = timeout(limit)
	return nil
}

// context starts the clock.
func (f *follower) context() (context.Context, context.CancelFunc) {
	if f.timeout == 0 {
		return context.WithCancel(f.cmd.Context())
	}
	return context.WithTimeoutCause(f.cmd.Context(), time.Duration(f.timeout), fmt.Errorf("timed out after %s", &f.timeout))
}

// out is where progress goes. It stays out of the way of JSON.
func (f *follower) out() io.Writer {
	if f.output.structured() {
		return f.cmd.ErrOrStderr()
	}
	return f.cmd.OutOrStdout()
}

// eachApp runs do for every app, whatever became of the others.
func eachApp(names []appName, do func(appName) error) error {
	var failures []error
	for _, name := range names {
		failures = append(failures, do(name))
	}
	return errors.Join(failures...)
}

// each is eachApp, and prints each app after its wait if -o asks.
func (f *follower) each(names []appName, wait func(appName) error) error {
	return eachApp(names, func(name appName) error {
		failure := wait(name)
		if !f.output.structured() {
			return failure
		}
		app, err := f.client.app(f.cmd.Context(), name)
		if err == nil {
			err = f.output.print(f.cmd.OutOrStdout(), app)
		}
		if failure != nil {
			return failure
		}
		return err
	})
}

// update is a state, or why there is none.
type update struct {
	state rest.State
	err   error
}

// follow calls judge with each new state of an app, and again every second, until it is done or fails.
func (f *follower) follow(ctx context.Context, name appName, judge func(rest.State, *progress) (done bool, err error)) error {
	streamCtx, stop := context.WithCancel(f.cmd.Context())
	defer stop()
	updates := make(chan update)
	go f.stream(streamCtx, name, updates)
	display := newProgress(f.out(), name)
	defer display.clear()
	var (
		last     *rest.State
		lastSeen = time.Now()
	)
	// An app is looked at once even if those before it have used up the time.
	expired, grace := ctx.Done(), time.Now().Add(10*time.Second)
	for {
		select {
		case u := <-updates:
			if u.err == nil {
				last = &u.state
				delete(display.said, "lost")
			} else if last != nil {
				lastSeen = time.Now()
			}
			if u.err != nil {
				if last = nil; !passing(u.err) || time.Since(lastSeen) > outage {
					return u.err
				}
				display.say("lost", yellow, "Lost the server; trying again.")
			}
		case <-time.After(time.Second):
		case <-expired:
			expired = nil
		}
		if last != nil {
			if done, err := judge(*last, display); done || err != nil {
				return err
			}
		}
		if ctx.Err() != nil && (last != nil || time.Now().After(grace) || f.cmd.Context().Err() != nil) {
			return gaveUp(context.Cause(ctx), name, last)
		}
	}
}

// passing reports whether a stream that broke with err may work when opened again.
func passing(err error) bool {
	exit, _ := errors.AsType[exitError](err)
	status := statusOf(err)
	return exit.code == exitServer && (status == 0 || status == http.StatusOK || status >= http.StatusInternalServerError)
}

// stream sends states and errors until ctx ends, and opens the stream again after each error.
func (f *follower) stream(ctx context.Context, name appName, updates chan<- update) {
	r := name.get("/state", nil)
	r.path = strings.Replace(r.path, "/v1/", "/v1/stream/", 1)
	send := func(u update) bool {
		select {
		case updates <- u:
			return true
		case <-ctx.Done():
			return false
		}
	}
	for {
		err := read(ctx, f.client, r, func(state rest.State) bool { return send(update{state: state}) && !state.Gone })
		if err == nil || ctx.Err() != nil || !send(update{err: err}) {
			return
		}
		time.Sleep(time.Second)
	}
}

// gaveUp ends a wait with what the app is still waiting for. state is nil if the server is away.
func gaveUp(why error, name appName, state *rest.State) error {
	if state == nil {
		return exitError{exitServer, fmt.Errorf("%w, with no word of %s from the server", why, name)}
	}
	var text strings.Builder
	printWhy(&text, name, *state)
	return exitError{exitServer, fmt.Errorf("%w: %s", why, strings.TrimSpace(text.String()))}
}

// failure is the error for an operation that did not succeed, with its cause.
func failure(name appName, op *model.Operation) error {
	if op.Phase == api.Succeeded {
		return nil
	}
	return exitError{exitFailed, errors.New(strings.TrimSpace(explain(name, &model.Wait{Reason: name.String() + ": " + outcome(op), Cause: op.Cause}, op)))}
}
