package application

import (
	"cmp"
	"context"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/executor"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/internal/render"
	"headway/syncer/model"
)

const commitLength = 40

// Env is the app as one operation or one preview sees it.
func (w *Workspace) Env() runner.Env {
	holds := &operationHolds{Workspace: w}
	return runner.Env{
		ID: w.id, Log: w.log, Timeout: w.config.OperationTimeout, App: w.Object, Settings: w.config.Settings.Snapshot,
		Guard: func(work func() error) error { return w.guard("the operation", work) },
		Load:  w.load, Hold: holds.hold, DeclaredBy: w.declaredBy, Hider: w.Hidden().Hider, HideJSON: w.Hidden().JSON, Loss: w.loss,
		Connect: func() (*kube.View, kube.Access, error) {
			c, err := w.Connect(w.Object())
			if err != nil {
				return nil, kube.Access{}, err
			}
			return c.View, c.Access, nil
		},
	}
}

// load renders and compares, and prepares the question of whether other apps want what the result lacks.
func (w *Workspace) load(ctx context.Context, target runner.Target) (*runner.Loaded, error) {
	v, since := w.latest(), time.Now()
	c, err := w.Connect(v.Application)
	if err != nil {
		return nil, err
	}
	loaded := &runner.Loaded{}
	var rendered *render.Result
	if !target.NoRender {
		if rendered, err = w.render(ctx, v.Application, c, target, false); err != nil {
			return nil, err
		}
		if rendered.Unverified != nil {
			return nil, rendered.Unverified
		}
		loaded.Revisions, loaded.Digest = rendered.Revisions, rendered.Digest
	}
	loaded.Input = w.diffInput(v.Application, c, rendered)
	if loaded.Result, err = diff.Compare(ctx, loaded.Input); err != nil {
		return nil, err
	}
	inquiry := &peers.Inquiry{Fleet: w.config.Fleet, ID: w.id, App: v.Application, Server: c.View.Server(), Repositories: v.repositories, Since: since}
	if v.DeletionTimestamp == nil {
		revisions, last := model.RevisionIDs(loaded.Revisions), w.Details()
		// A chart's version is no commit: two charts may have the same.
		inquiry.Commits = slices.DeleteFunc(slices.Clone(revisions), func(id string) bool { return len(id) < commitLength })
		inquiry.Children = w.children(inquiry.Server, loaded.Result.Items)
		if target.Automated || (last.whole && slices.Equal(model.RevisionIDs(last.Rendered.Revisions), revisions)) {
			inquiry.Head = revisions
		}
	}
	loaded.Owners = inquiry
	return loaded, nil
}

func (w *Workspace) declaredBy(ref model.Ref) string {
	if dest := w.link.Current(); dest != nil {
		return w.config.Fleet.Claimant(w.id, dest.Server, ref)
	}
	return ""
}

// operationHolds is what keeps one operation's next wave from starting. It is asked by one goroutine at a time.
type operationHolds struct {
	*Workspace
	// revisions are those for which it waits for other apps, since when. A sync that turns out to be of a newer commit waits again.
	revisions []string
	since     time.Time
	passed    bool
}

func (h *operationHolds) hold(state *api.OperationState) *executor.Hold {
	app, op := h.Object(), &state.Operation
	if revisions := state.SyncResult.AllRevisions(); h.since.IsZero() || !slices.Equal(revisions, h.revisions) {
		h.revisions, h.since, h.passed = revisions, time.Now(), false
	}
	if operation.IsDeletion(op) {
		return holdOf(h.config.Fleet.AwaitedDependent(app, h.since, time.Now()), executor.ForCluster)
	}
	if _, rules, err := h.rules(app); err == nil { // The comparison reports a project that cannot be read.
		if window := rules.Window(time.Now(), state.StartedAt.Time, !op.InitiatedBy.Automated); window != nil {
			return holdOf(window, executor.ForCluster)
		}
	}
	return cmp.Or(h.argoRestart(app, state), h.dependency(app, state))
}

func holdOf(wait *model.Wait, kind executor.WaitKind) *executor.Hold {
	if wait == nil {
		return nil
	}
	return &executor.Hold{Wait: *wait, Kind: kind}
}

func (h *operationHolds) argoRestart(app *api.Application, state *api.OperationState) *executor.Hold {
	found := h.Details().findings.Diff
	if found == nil || operation.Confirmation(app, state.StartedAt.Time) != "" {
		return nil
	}
	ref := h.config.Gate.ArgoStopped().Restarted(found.ArgoControllers, state.Operation.Sync)
	if ref.IsZero() {
		return nil
	}
	return holdOf(&model.Wait{Ref: ref, Reason: "Waiting for a person to confirm", Cause: &model.Cause{
		Code: "RevivesArgo", Chain: []model.Link{{Ref: ref}}, Summary: "this sync would start Argo CD's controller again",
		Remedies: []model.Remedy{
			{Text: "Remove the controller from git, or set its replicas to 0 there."},
			{Action: model.RemedyTerminate, Text: "Terminate"},
			{Action: model.RemedyConfirm, Text: "Start Argo CD anyway"},
		},
	}}, executor.ForConfirmation)
}

// dependency holds a sync before its first change. One that has begun goes on, whatever becomes of the other apps.
func (h *operationHolds) dependency(app *api.Application, state *api.OperationState) *executor.Hold {
	if h.passed || len(state.SyncResult.Resources) > 0 || !operation.WaitsForDependencies(&state.Operation) {
		return nil
	}
	wait := h.config.Fleet.AwaitedDependency(app, h.since)
	if h.passed = wait == nil; h.passed {
		return nil
	}
	wait.Stalled, wait.Cause = wait.Stalled || time.Since(h.since) > executor.StallAfter, wait.Cause.WithRemedies(model.SyncAnyway)
	return holdOf(wait, executor.ForDependencies)
}
