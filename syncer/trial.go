package syncer

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/model"
)

const (
	// trialStart bounds the reading of the settings and the apps, and trialLimit the trial of one app or set.
	trialStart = time.Minute
	trialLimit = 5 * time.Minute
)

// Trials runs an engine that only observes, but sends dry runs. It is safe for concurrent use, and must be closed.
type Trials struct {
	engine  *Engine
	ready   func() error
	stop    context.CancelFunc
	running sync.WaitGroup
}

// NewTrials calls no cluster before the first trial.
func NewTrials(ctx context.Context, config Config) (*Trials, error) {
	config.Observe = true
	e, err := New(config)
	if err != nil {
		return nil, err
	}
	// This may be a person's own machine, where no Secret chooses what is run.
	e.shared.AlwaysDryRun, e.shared.Destinations.NoCommands = true, true
	t := &Trials{engine: e}
	ctx, t.stop = context.WithCancel(ctx)
	t.ready = sync.OnceValue(func() error {
		t.running.Go(func() { _ = e.Run(ctx) }) // An engine that ends is never ready.
		soon, cancel := context.WithTimeout(ctx, trialStart)
		defer cancel()
		_ = e.Changes().Await(soon, func() bool { return e.Ready() == nil }, changes.Listing) // Ready says what is lacking.
		return e.Ready()
	})
	return t, nil
}

// Close returns once the engine has stopped.
func (t *Trials) Close() {
	t.stop()
	t.running.Wait()
}

// App renders an app, compares it, and puts a sync of it to the API server.
func (t *Trials) App(ctx context.Context, namespace, name string) model.Trial {
	if err := t.ready(); err != nil {
		return model.Trial{Unknown: err.Error()}
	}
	ctx, cancel := context.WithTimeout(ctx, trialLimit)
	defer cancel()
	a, err := t.engine.apps.Get(t.engine.shared.Settings.AppNamespaces().ID(namespace, name))
	if err != nil {
		return model.Trial{Unknown: err.Error()}
	}
	if a.Object().DeletionTimestamp != nil {
		return model.Trial{Unknown: "it is being deleted"}
	}
	trial, err := t.tryApp(ctx, a)
	if err == nil {
		return trial
	}
	text := a.Hidden().Text(api.RedactText(err.Error()))
	if needsPlugin(a.Object()) || !application.IsOwnError(err) {
		return model.Trial{Unknown: text}
	}
	return model.Trial{Refusals: []model.Refusal{{Where: "render", Message: text}}}
}

func needsPlugin(app *api.Application) bool {
	return slices.ContainsFunc(app.Spec.AllSources(), func(s api.Source) bool { return s.Plugin != nil || app.LeftToPlugin(s) })
}

func (t *Trials) tryApp(ctx context.Context, a *application.App) (trial model.Trial, err error) {
	op, err := operation.NewSync(a.Object(), model.SyncRequest{}, false, operation.NewID())
	if err != nil {
		return trial, err
	}
	checked, err := runner.CheckSync(ctx, a.Env(), op)
	if err == nil {
		err = a.Refresh(ctx, false)
	}
	if err != nil {
		return trial, err
	}
	diffs, err := t.engine.Diffs(ctx, a.ID)
	if err != nil {
		return trial, err
	}
	shown := a.Snapshot()
	trial.Settled = a.Object().Status.Sync.Status == api.Synced
	for _, d := range diffs {
		trial.Changes = append(trial.Changes, trialChange(d))
	}
	switch cause := checked.Rejection; {
	case cause == nil && checked.Unchecked:
		trial.Unknown = "no dry run could be sent"
	case cause == nil:
		trial.Unknown = shown.ComparisonFailure()
	// In the local cluster it is the kubeconfig that was refused, and not Headway.
	case checked.Unchecked, cause.Code == "Forbidden" && shown.Server == api.LocalServer:
		trial.Unknown = "the API server did not check it: " + cause.String()
	default:
		trial.Refusals = refusals(checked)
	}
	return trial, nil
}

func trialChange(d model.Diff) model.TrialChange {
	change := model.TrialChange{Action: "update", Ref: d.Ref}
	switch {
	case d.Prune:
		change.Action = "prune"
	case d.Before == "":
		change.Action = "create"
	default:
		for _, field := range d.Changes {
			change.Fields = append(change.Fields, field.Path)
		}
	}
	return change
}

func refusals(checked runner.Checked) (found []model.Refusal) {
	for _, step := range checked.Steps {
		if step.Cause != nil {
			found = append(found, model.Refusal{Where: step.Ref.String(), Message: api.RedactText(step.Cause.Summary)})
		}
	}
	if len(found) == 0 {
		return []model.Refusal{{Where: "dry run", Message: api.RedactText(checked.Rejection.String())}}
	}
	return found
}

// Set runs a set's generators, and compares the apps that they make with those that exist.
func (t *Trials) Set(ctx context.Context, namespace, name string) model.Trial {
	if err := t.ready(); err != nil {
		return model.Trial{Unknown: err.Error()}
	}
	ctx, cancel := context.WithTimeout(ctx, trialLimit)
	defer cancel()
	var set *model.Set
	if err := t.engine.Changes().Await(ctx, func() bool {
		set, _ = t.engine.Set(t.engine.shared.Settings.SetNamespaces().ID(namespace, name))
		return set != nil && !set.GeneratedAt.IsZero()
	}, changes.Sets); err != nil {
		return model.Trial{Unknown: fmt.Sprintf("its generators have not ended: %v", err)}
	}
	trial := model.Trial{Settled: true}
	for _, generator := range set.Generators {
		trial.Unknown = cmp.Or(trial.Unknown, generator.Error)
	}
	for _, condition := range set.Object.Status.Conditions {
		if condition.Type == "ErrorOccurred" && condition.Status == "True" && trial.Unknown == "" {
			trial.Refusals = append(trial.Refusals, model.Refusal{Where: "spec", Message: condition.Message})
		}
	}
	for _, app := range set.Apps {
		change := model.TrialChange{Action: string(app.Change), Ref: model.Ref{Group: api.GroupVersion.Group, Kind: api.ApplicationKind.Kind, Name: app.Name}}
		if app.Change == model.SetHeld {
			change.Action = string(model.SetDelete)
		}
		if slices.Contains([]model.SetChange{model.SetCreate, model.SetUpdate, model.SetDelete, model.SetHeld}, app.Change) {
			trial.Changes = append(trial.Changes, change)
		}
	}
	return trial
}
