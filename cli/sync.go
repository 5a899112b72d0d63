package cli

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/web/argo"
	"headway/web/rest"
	"headway/web/rpc"
)

// syncFlags are those of `app sync` that do not go into the request as they are.
type syncFlags struct {
	request                         argo.SyncRequest
	revisions                       revisionFlags
	resources, recreate, regenerate []string
	strategy                        string
	force, replace, fire            bool
	retry                           api.Retry
	backoff                         api.Backoff
}

func syncCommand(c *client) *cobra.Command {
	var s syncFlags
	f := &follower{client: c}
	cmd := manyApps(c, "sync", "Sync apps, and show the steps until the operation ends", func(cmd *cobra.Command, names []appName) error {
		if err := s.complete(); err != nil {
			return err
		}
		ctx, cancel := f.context()
		defer cancel()
		// All begin before any is followed, so that they run side by side.
		ids, refusals := map[appName]string{}, map[appName]error{}
		for _, name := range names {
			ids[name], refusals[name] = s.begin(ctx, c, name)
		}
		return f.each(names, func(name appName) error {
			switch {
			case refusals[name] != nil:
				return fmt.Errorf("%s: %w", name, refusals[name])
			case s.fire:
				fmt.Fprintf(f.out(), "The sync of %s has begun.\n", name)
				return nil
			}
			op, err := f.awaitOperation(ctx, name, ids[name])
			if err != nil || s.request.DryRun || len(s.resources) > 0 {
				return err
			}
			return leftOver(cmd.Context(), c, name, op)
		})
	})
	f.addFlags(cmd)
	flags := cmd.Flags()
	s.revisions.add(flags, "sync to")
	flags.BoolVar(&s.request.Prune, "prune", false, "delete objects that are no longer in git")
	flags.BoolVar(&s.request.DryRun, "dry-run", false, "check the plan, and change nothing")
	flags.StringArrayVar(&s.resources, "resource", nil, "sync only this object, as GROUP:KIND:NAME or GROUP:KIND:NAMESPACE/NAME")
	flags.StringVar(&s.strategy, "strategy", "hook", "hook, or apply to run no hooks")
	flags.BoolVar(&s.force, "force", false, "delete and create an object whose update is refused")
	flags.BoolVar(&s.replace, "replace", false, "replace objects in place of applying them")
	flags.StringArrayVar(&s.recreate, "recreate", nil, "delete and create this object, as GROUP:KIND:NAMESPACE/NAME")
	flags.StringArrayVar(&s.regenerate, "regenerate", nil, "replace the values that a chart generated for this object, such as its passwords; the old ones are lost")
	flags.BoolVar(&s.request.Anyway, "anyway", false, "check each object at its wave, not beforehand, and do not wait for other apps")
	flags.Int64Var(&s.retry.Limit, "retry-limit", 0, "how often to try again after a passing failure (default the app's policy)")
	flags.StringVar(&s.backoff.Duration, "retry-backoff-duration", "", "pause before the first retry, such as 5s")
	flags.StringVar(&s.backoff.MaxDuration, "retry-backoff-max-duration", "", "longest pause between retries")
	s.backoff.Factor = flags.Int64("retry-backoff-factor", 2, "what each pause is multiplied by")
	flags.BoolVar(&s.fire, "async", false, "do not wait for the operation")
	return cmd
}

// complete puts the flags into the request.
func (s *syncFlags) complete() error {
	switch force := (&api.SyncForce{Force: s.force}); {
	case s.strategy == "apply":
		s.request.Strategy = &api.SyncStrategy{Apply: force}
	case s.strategy != "hook":
		return fmt.Errorf("--strategy must be hook or apply, not %q", s.strategy)
	case s.force:
		s.request.Strategy = &api.SyncStrategy{Hook: force}
	}
	s.revisions.setIn(&s.request)
	if s.retry.Limit != 0 {
		s.retry.Backoff, s.request.RetryStrategy = &s.backoff, &s.retry
	}
	for _, text := range s.resources {
		ref, err := parseResource(text)
		if err != nil {
			return fmt.Errorf("--resource: %w", err)
		}
		s.request.Resources = append(s.request.Resources, api.SyncResource{Group: ref.Group, Kind: ref.Kind, Namespace: ref.Namespace, Name: ref.Name})
	}
	return nil
}

func (s *syncFlags) begin(ctx context.Context, c *client, name appName) (operation string, err error) {
	body := s.request
	if s.replace || len(s.recreate)+len(s.regenerate) > 0 {
		app, err := c.app(ctx, name)
		if err != nil {
			return "", err
		}
		// Options in a request replace the app's, which are still wanted.
		if s.replace {
			body.SyncOptions = &rpc.Items[string]{Items: append(app.Spec.Policy().SyncOptions, "Replace=true")}
		}
		if body.Recreate, err = resolveResources(app, s.recreate); err != nil {
			return "", fmt.Errorf("--recreate: %w", err)
		}
		if body.Regenerate, err = resolveResources(app, s.regenerate); err != nil {
			return "", fmt.Errorf("--regenerate: %w", err)
		}
	}
	return c.begin(ctx, name.request(http.MethodPost, "/sync", nil, body))
}

func resolveResources(app *api.Application, texts []string) ([]model.Ref, error) {
	var refs []model.Ref
	for _, text := range texts {
		ref, err := resolveResource(app, text)
		if err != nil {
			return nil, err
		}
		refs = append(refs, ref)
	}
	return refs, nil
}

// begin sends a request that starts an operation, and returns that one's ID.
func (c *client) begin(ctx context.Context, r request) (string, error) {
	resp, err := c.open(ctx, r)
	if err != nil {
		return "", err
	}
	defer resp.Body.Close()
	id := resp.Header.Get(argo.OperationHeader)
	if id == "" {
		return "", exitError{exitServer, fmt.Errorf("the answer of %s names no operation; is that Headway's address?", c.address)}
	}
	return id, nil
}

// awaitOperation follows one operation to its end, even if another has begun since.
func (f *follower) awaitOperation(ctx context.Context, name appName, id string) (op *model.Operation, err error) {
	known := time.Now()
	err = f.follow(ctx, name, func(state rest.State, display *progress) (bool, error) {
		op = state.Operation
		if op == nil || op.ID != id {
			op, _ = call[*model.Operation](ctx, f.client, request{method: http.MethodGet, path: "/api/v1/operations/" + url.PathEscape(id)}) // It may not have begun.
		}
		if op != nil && !state.Gone || state.Requested && !state.Operation.Running() {
			known = time.Now()
		}
		if time.Since(known) > 15*time.Second {
			return true, exitError{exitFailed, fmt.Errorf("the operation on %s was withdrawn, or its result is lost; see headway app history %[1]s", name)}
		}
		display.show(state, op)
		if op == nil || op.Running() {
			return false, nil
		}
		if op.Phase == api.Succeeded {
			display.say("outcome", green, outcome(op))
		}
		return true, failure(name, op)
	})
	return op, err
}

// leftOver fails if a sync skipped objects that keep the app OutOfSync until they are pruned.
// It goes by that sync's own steps, as another may have begun since.
func leftOver(ctx context.Context, c *client, name appName, op *model.Operation) error {
	count := 0
	for _, step := range op.Steps() {
		if step.Action == model.ActionKeep {
			count++
		}
	}
	if count == 0 {
		return nil
	}
	app, err := c.app(ctx, name)
	if err != nil || app.Status.Sync.Status == api.Synced {
		return err
	}
	return exitError{exitFailed, fmt.Errorf("%s: %d resources require pruning; --prune deletes those that are not protected", name, count)}
}

// revisionFlags name revisions in place of an app's targets.
type revisionFlags struct {
	one       string
	many      []string
	positions []int64
}

func (r *revisionFlags) add(flags *pflag.FlagSet, verb string) {
	flags.StringVar(&r.one, "revision", "", verb+" this revision in place of the app's target")
	flags.StringArrayVar(&r.many, "revisions", nil, "a revision for each of --source-positions")
	flags.Int64SliceVar(&r.positions, "source-positions", nil, "the sources that --revisions are for, counted from 1")
}

func (r *revisionFlags) setIn(request *argo.SyncRequest) {
	request.Revision, request.Revisions = r.one, r.many
	for _, position := range r.positions {
		request.SourcePositions = append(request.SourcePositions, rpc.Integer(position))
	}
}
