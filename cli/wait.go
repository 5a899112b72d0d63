package cli

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/rest"
)

// blockerPatience is how long a wait gives a cause that will not pass by itself. Operations give it as long.
const blockerPatience = 10 * time.Minute

// goal is what `app wait` waits for. Any one of the healths that are set will do.
type goal struct {
	synced, idle, deleted        bool
	healthy, suspended, degraded bool
}

func (g goal) reached(state rest.State) bool {
	anyHealth := !g.healthy && !g.suspended && !g.degraded
	return (!g.synced || state.Sync == api.Synced) &&
		(!g.idle || !state.Requested && !state.Operation.Running()) &&
		(anyHealth || g.healthy && state.Health == api.Healthy || g.suspended && state.Health == api.Suspended || g.degraded && state.Health == api.Degraded)
}

func waitCommand(c *client) *cobra.Command {
	var g goal
	f := &follower{client: c}
	cmd := manyApps(c, "wait", "Wait until apps are synced, healthy and idle, or say why they are not", func(_ *cobra.Command, names []appName) error {
		if g == (goal{}) {
			g = goal{synced: true, healthy: true, idle: true}
		}
		ctx, cancel := f.context()
		defer cancel()
		return f.each(names, func(name appName) error {
			if g.deleted {
				return f.awaitDeletion(ctx, name)
			}
			return f.awaitGoal(ctx, name, g)
		})
	})
	f.addFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&g.synced, "sync", false, "wait until it is Synced")
	flags.BoolVar(&g.idle, "operation", false, "wait until no operation runs")
	flags.BoolVar(&g.healthy, "health", false, "wait until it is Healthy")
	flags.BoolVar(&g.suspended, "suspended", false, "wait until it is Suspended")
	flags.BoolVar(&g.degraded, "degraded", false, "wait until it is Degraded")
	flags.BoolVar(&g.deleted, "delete", false, "wait until it is gone")
	return cmd
}

func (f *follower) awaitGoal(ctx context.Context, name appName, g goal) error {
	// Without a fresh comparison, the verdict from before a push or an edit would end the wait.
	if err := f.client.do(ctx, name.get("/state", url.Values{"refresh": {"normal"}})); err != nil && ctx.Err() == nil && statusOf(err) < http.StatusInternalServerError {
		return err
	}
	w := &watch{name: name, goal: g, began: time.Now()}
	return f.follow(ctx, name, func(state rest.State, display *progress) (bool, error) {
		if state.Operation.Running() || state.Operation != nil && state.Operation.ID == w.running {
			display.show(state, state.Operation)
		}
		if !state.Operation.Running() {
			display.show(state, nil)
		}
		done, err := w.judge(state)
		if done && err == nil {
			display.say("status", green, fmt.Sprintf("%s, %s", state.Sync, state.Health))
		}
		return done, err
	})
}

// watch is the memory of one wait.
type watch struct {
	name  appName
	goal  goal
	began time.Time
	// running is the ID of the last operation that was seen to run, and health the last that was seen.
	running string
	health  api.HealthCode
}

// judge ends the wait when the goal is reached, or when something happens that puts it out of reach.
func (w *watch) judge(state rest.State) (bool, error) {
	op, before := state.Operation, w.health
	if w.health = state.Health; op.Running() {
		w.running = op.ID
	}
	switch trouble := state.Trouble; {
	case state.Gone:
		return true, exitError{exitServer, fmt.Errorf("%s was deleted", w.name)}
	case w.goal.reached(state):
		return true, nil
	case op.Running() || state.Requested:
	case op != nil && op.ID == w.running && op.Phase != api.Succeeded && !op.Terminated:
		return true, failure(w.name, op)
	case w.goal.healthy && state.Health == api.Degraded && before != "" && before != api.Degraded:
		return true, gaveUp(errors.New("the health has become Degraded"), w.name, &state)
	case trouble != nil && trouble.Cause != nil && trouble.Cause.Blocker && min(time.Since(w.began), time.Since(trouble.Since)) > blockerPatience:
		return true, gaveUp(errors.New("blocked for ten minutes"), w.name, &state)
	}
	return false, nil
}

func (f *follower) awaitDeletion(ctx context.Context, name appName) error {
	err := f.follow(ctx, name, func(state rest.State, display *progress) (bool, error) {
		var deletion *model.Operation
		if state.Operation.Running() && state.Operation.Kind.Deletes() {
			deletion = state.Operation
		}
		display.show(state, deletion)
		return state.Gone, nil
	})
	// An app that does not exist gets the answer of one that is forbidden.
	refused, _ := errors.AsType[*refusal](err)
	if denied := refused != nil && refused.own && refused.status == http.StatusForbidden; err != nil && !denied {
		return err
	}
	fmt.Fprintf(f.out(), "%s is gone.\n", name)
	return nil
}
