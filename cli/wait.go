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
	"headway/syncer/backoff"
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

// needsVerdict reports whether the goal rests on a comparison with git.
func (g goal) needsVerdict() bool { return g.synced || g.healthy || g.suspended || g.degraded }

func (g goal) reached(state rest.State) bool {
	// While git is down an app keeps its last verdict, which says nothing of the commit that was just pushed.
	if g.needsVerdict() && (state.Comparing || state.ComparisonFailure() != "") {
		return false
	}
	anyHealth := !g.healthy && !g.suspended && !g.degraded
	return (!g.synced || state.Sync == api.Synced) &&
		(!g.idle || !state.Requested && !state.Operation.Running()) &&
		(anyHealth || g.healthy && state.Health == api.Healthy || g.suspended && state.Health == api.Suspended || g.degraded && state.Health == api.Degraded)
}

func waitCommand(c *client) *cobra.Command {
	var (
		g       goal
		project string
	)
	f := &follower{client: c}
	cmd := manyApps(c, "wait", "Wait until apps are synced, healthy and idle, or say why they are not", func(_ *cobra.Command, names []appName) error {
		if g == (goal{}) {
			g = goal{synced: true, healthy: true, idle: true}
		}
		ctx, cancel := f.context()
		defer cancel()
		// The first call of a client must not be made twice at once.
		if err := c.connect(); err != nil {
			return err
		}
		if g.deleted {
			return eachApp(names, func(name appName) error { return f.awaitDeletion(ctx, name, project) })
		}
		// All are refreshed at once, so that a long wait for one leaves none of the others without a verdict.
		refreshed := make(map[appName]chan error, len(names))
		for _, name := range names {
			done := make(chan error, 1)
			refreshed[name] = done
			go func() { done <- refresh(ctx, c, name) }()
		}
		return f.each(names, func(name appName) error { return f.awaitGoal(ctx, name, g, <-refreshed[name]) })
	})
	f.addFlags(cmd)
	flags := cmd.Flags()
	flags.BoolVar(&g.synced, "sync", false, "wait until it is Synced")
	flags.BoolVar(&g.idle, "operation", false, "wait until no operation runs")
	flags.BoolVar(&g.healthy, "health", false, "wait until it is Healthy")
	flags.BoolVar(&g.suspended, "suspended", false, "wait until it is Suspended")
	flags.BoolVar(&g.degraded, "degraded", false, "wait until it is Degraded")
	flags.BoolVar(&g.deleted, "delete", false, "wait until it is gone")
	flags.StringVar(&project, "project", "", "with --delete, the app's project; it is needed unless you may see every project")
	return cmd
}

// refresh returns nil once the app has been compared with what its repositories hold now.
func refresh(ctx context.Context, c *client, name appName) error {
	state, err := call[rest.State](ctx, c, name.get("/state", url.Values{"refresh": {"normal"}}))
	if failure := state.ComparisonFailure(); err == nil && failure != "" {
		return exitError{exitServer, errors.New(failure)}
	}
	return err
}

// refreshUntilCompared tries again after a refresh that failed, until the timeout, or with none for as long as a wait outlasts an outage.
// Without a fresh comparison, the verdict from before a push or an edit would end the wait.
func (f *follower) refreshUntilCompared(ctx context.Context, name appName, failure error) error {
	display, began := newProgress(f.out(), name), time.Now()
	delay := backoff.Policy{First: time.Second, Limit: 10 * time.Second}.Delays()
	for failure != nil {
		if !passing(failure) {
			return failure
		}
		why := context.Cause(ctx)
		if why == nil && f.timeout == 0 && time.Since(began) > outage {
			why = errors.New("gave up after two minutes")
		}
		if why != nil {
			return f.gaveUpComparing(why, name, failure)
		}
		display.say("refresh", yellow, oneLine("Trying again: "+failure.Error()))
		select {
		case <-ctx.Done():
		case <-time.After(delay()):
			if err := refresh(ctx, f.client, name); err == nil || ctx.Err() == nil {
				failure = err
			}
		}
	}
	return nil
}

func (f *follower) gaveUpComparing(why error, name appName, failure error) error {
	ctx, cancel := context.WithTimeout(f.cmd.Context(), 10*time.Second)
	defer cancel()
	state, err := call[*rest.State](ctx, f.client, name.get("/state", nil))
	if err != nil {
		return exitError{exitServer, fmt.Errorf("%w: %w", why, failure)}
	}
	return gaveUp(fmt.Errorf("%w, before %s could be compared with its repositories. What was last known", why, name), name, state)
}

// awaitGoal takes the outcome of the first refresh.
func (f *follower) awaitGoal(ctx context.Context, name appName, g goal, refreshed error) error {
	if g.needsVerdict() || !passing(refreshed) {
		if err := f.refreshUntilCompared(ctx, name, refreshed); err != nil {
			return err
		}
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

// awaitDeletion succeeds only if the app is known to be gone. project may be empty.
func (f *follower) awaitDeletion(ctx context.Context, name appName, project string) error {
	err := f.follow(ctx, name, func(state rest.State, display *progress) (bool, error) {
		var deletion *model.Operation
		if state.Operation.Running() && state.Operation.Kind.Deletes() {
			deletion = state.Operation
		}
		if project == "" {
			project = state.Project
		}
		display.show(state, deletion)
		return state.Gone, nil
	})
	// An app that does not exist gets the answer of one that is forbidden.
	if statusOf(err) == http.StatusForbidden {
		answer, unknown := call[rest.Existence](f.cmd.Context(), f.client, name.get("/exists", url.Values{"project": {project}}))
		switch {
		case unknown != nil && project == "":
			return fmt.Errorf("cannot tell whether %s is gone: %w; name its project with --project", name, unknown)
		case unknown != nil:
			return fmt.Errorf("cannot tell whether %s is gone: %w", name, unknown)
		case answer.Exists:
			return exitError{exitServer, fmt.Errorf("there is an app named %s again", name)}
		}
	} else if err != nil {
		return err
	}
	fmt.Fprintf(f.out(), "%s is gone.\n", name)
	return nil
}
