package syncer

import (
	"cmp"
	"context"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/changes"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
	"headway/syncer/model"
)

// leaseWait covers a Lease that a dead process left behind.
const leaseWait = 20 * time.Second

// Adoption moves single apps between a running Argo CD and Headway.
type Adoption struct {
	operations *Operations
	gate       *ownership.Gate
	control    *control.Client
	changed    *changes.Broadcast
	observe    bool
	// advise is parentAdvice, asked of the replica that runs the parent.
	advise func(ctx context.Context, parent string, child model.Ref) (string, error)
}

// PreviewAdopt tells what would follow if Headway took the app over from Argo CD. It writes nothing.
func (s *Adoption) PreviewAdopt(ctx context.Context, id string) (*model.Preview, error) {
	a, err := s.operations.apps.Get(id)
	if err != nil {
		return nil, err
	}
	app := a.Object()
	if err := s.admit(ctx, a, app); err != nil {
		return nil, err
	}
	preview, err := s.operations.PreviewSync(ctx, id, model.SyncRequest{})
	if err != nil {
		return nil, err
	}
	var outlook string
	switch {
	case a.Peer().Sync == api.Synced:
		outlook = "Adopting starts no sync: the app is in sync."
		preview.Steps = slices.DeleteFunc(preview.Steps, func(step model.Step) bool { return step.Action == model.ActionHook })
	case app.Spec.AutoSync() == nil:
		outlook = "Adopting starts no sync. The changes below wait for someone to sync."
	case a.Hold() == reconcile.TakenOver:
		outlook = "Argo CD shows the app as Synced, and Headway finds the changes below. Auto-sync will be held until someone accepts them, or a commit changes the app."
	default:
		outlook = "The app is not in sync and has auto-sync, so Headway may apply the changes below as soon as it is adopted."
	}
	preview.Warnings = append(preview.Warnings, outlook)
	if set := app.OwningSet(); set != "" {
		preview.Warnings = append(preview.Warnings, "The ApplicationSet "+set+" makes this app. Headway's annotations are added to its preservedFields, so that it does not remove them.")
	}
	return preview, nil
}

func (s *Adoption) admit(ctx context.Context, a *application.App, app *api.Application) error {
	switch compared := a.State().Comparison; {
	case s.observe:
		return ownership.ErrObserve
	case argocd.Adopted(app):
		return model.Errorf(model.Conflict, "%s is already adopted", a.ID)
	case app.DeletionTimestamp == nil && operation.InProgress(app):
		return model.Errorf(model.Conflict, "Argo CD is syncing %s: let that end, or terminate it there, and then adopt", a.ID)
	case app.DeletionTimestamp == nil && compared != nil && compared.Err != nil:
		return model.Errorf(model.Conflict, "Headway cannot run %s: %w", a.ID, compared.Err)
	}
	self := model.Ref{Group: api.GroupVersion.Group, Kind: api.ApplicationKind.Kind, Namespace: app.Namespace, Name: app.Name}
	set := model.Ref{Group: api.GroupVersion.Group, Kind: api.ApplicationSetKind.Kind, Namespace: app.Namespace, Name: app.OwningSet()}
	return cmp.Or(s.checkParent(ctx, a.ID, self), s.checkParent(ctx, a.ID, set))
}

// checkParent fails if an app that declares this object would undo the adoption at its next sync.
func (s *Adoption) checkParent(ctx context.Context, id string, ref model.Ref) error {
	parent := s.operations.fleet.Claimant(id, api.LocalServer, ref)
	if parent == "" {
		return nil
	}
	advice, err := s.advise(ctx, parent, ref)
	if advice != "" {
		return model.Errorf(model.Conflict, "the app %s declares %s, and its next sync would undo the adoption: in git, %s", parent, ref, advice)
	}
	return err
}

// parentAdvice says what to change in a parent's manifest of a child, if anything.
func (s *Adoption) parentAdvice(_ context.Context, id string, child model.Ref) (string, error) {
	parent, err := s.operations.apps.Get(id)
	if err != nil {
		return "", err
	}
	for _, item := range parent.Details().Items() {
		if item.Ref == child && item.Desired != nil {
			replaced := item.Desired.Annotations.Options().Has("Replace=true") || parent.Object().Spec.Policy().SyncOptions.Has("Replace=true")
			return argocd.UndoesAdoption(item.Desired, replaced), nil
		}
	}
	return "", nil
}

// withLease holds the Lease around work, although no app may be adopted before it or after.
func (s *Adoption) withLease(ctx context.Context, work func() error) error {
	defer s.gate.HandOver()()
	waitCtx, cancel := context.WithTimeout(ctx, leaseWait)
	defer cancel()
	if s.observe || s.changed.Await(waitCtx, func() bool { return s.gate.Leased() == nil }) != nil {
		return s.gate.Leased()
	}
	return coded(work())
}

// Adopt takes an app over from Argo CD. It changes two annotations, and none of the app's objects.
func (s *Adoption) Adopt(ctx context.Context, id string) error {
	a, err := s.operations.apps.Get(id)
	if err != nil {
		return err
	}
	app := a.Object()
	if err := s.admit(ctx, a, app); err != nil {
		return err
	}
	return s.withLease(ctx, func() error {
		if name := app.OwningSet(); name != "" {
			key := kube.Key{Resource: control.Sets, Namespace: app.Namespace, Name: name}
			_, err := control.Update(ctx, s.control, s.gate.Leased, key, func(set *api.ApplicationSet) error {
				argocd.PreserveAdoption(set)
				return nil
			})
			if err != nil {
				return err
			}
		}
		return a.Edit(ctx, s.gate.Leased, func(app *api.Application) error {
			err := s.admit(ctx, a, app)
			argocd.Adopt(app)
			return err
		})
	})
}

// Release hands an adopted app back to Argo CD, with the ownership of its objects' fields.
// If it fails part of the way, the app is still Headway's, and it can be asked for again.
func (s *Adoption) Release(ctx context.Context, id string) error {
	a, err := s.operations.apps.Get(id)
	if err != nil {
		return err
	}
	if !argocd.Adopted(a.Object()) {
		return model.Errorf(model.Conflict, "%s is not adopted", id)
	}
	return a.WhileIdle(ctx, func() error {
		return s.withLease(ctx, func() error {
			if err := handBackFields(ctx, a); err != nil {
				return err
			}
			return a.Edit(ctx, s.gate.Leased, func(app *api.Application) error {
				argocd.Release(app)
				return nil
			})
		})
	})
}

func handBackFields(ctx context.Context, a *application.App) error {
	app := a.Object()
	c, err := a.Connect(app)
	if err != nil {
		return err
	}
	// An object that is skipped would stay Headway's for good.
	compared, details := a.State().Comparison, a.Details()
	switch {
	case compared == nil:
		return model.Errorf(model.Unavailable, "%s has not been compared yet, so its objects are not known: try again", a.ID)
	case details.Result == nil:
		err = compared.Err
	default:
		err = details.Result.Partial
	}
	if err != nil {
		return model.Errorf(model.Unavailable, "%s cannot be handed back while its objects cannot be read: %w", a.ID, err)
	}
	writer := c.View.Writer(c.Access)
	for _, item := range details.Items() {
		live := c.View.Lookup(item.Ref)
		if live == nil || item.Hook || item.Forbidden != nil || item.SharedWith != "" {
			continue
		}
		options := append(live.Annotations.Options(), app.Spec.Policy().SyncOptions...)
		if err := writer.HandBack(ctx, item.Ref, options.Value("ServerSideApply") == "true"); err != nil {
			return err
		}
	}
	return nil
}
