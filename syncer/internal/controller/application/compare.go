package application

import (
	"cmp"
	"context"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/internal/argocd"
	"headway/syncer/internal/config/feature"
	"headway/syncer/internal/controller/application/appstatus"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/internal/controller/application/reconcile"
	"headway/syncer/internal/controller/application/runner"
	"headway/syncer/internal/controller/applicationset/generators"
	"headway/syncer/internal/diagnose"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
	"headway/syncer/internal/ownership/peers"
	"headway/syncer/internal/plan"
	"headway/syncer/internal/render"
	"headway/syncer/internal/report/tree"
	"headway/syncer/model"
)

// Details are the latest of what the app's comparisons have found, object by object. They are never changed.
type Details struct {
	// Rendered is nil until the app has rendered.
	Rendered *render.Result
	// Connection, Input and Result are of one comparison, and are nil or zero until the cluster has been read.
	Connection *Connection
	Input      diff.Input
	Result     *diff.Result

	findings reconcile.Findings
	// whole means that the last comparison both rendered and read the cluster.
	whole bool
}

// Items is empty until the cluster has been read.
func (d *Details) Items() []diff.Item {
	if d.Result == nil {
		return nil
	}
	return d.Result.Items
}

// Details is never nil.
func (w *Workspace) Details() *Details { return w.details.Load() }

// Scope is what the app's tree is built from.
func (w *Workspace) Scope(app *api.Application, c *Connection) tree.Scope {
	return tree.Scope{App: app, ControlNamespace: w.config.Fleet.Namespace, View: c.View, Rules: c.Rules}
}

// compare updates the Details, and sets what result has beside the findings.
func (w *Workspace) compare(ctx context.Context, effect reconcile.Compare, result *reconcile.Compared) error {
	next := *w.Details()
	next.whole = false
	rendered, err := w.findDetails(ctx, effect, &next)
	if next.whole = rendered && err == nil; next.whole {
		result.Holds = w.reviewHolds(ctx, effect, &next)
	}
	if ctx.Err() != nil {
		return cmp.Or(err, ctx.Err())
	}
	w.details.Store(&next)
	result.Rendered = rendered
	return err
}

// findDetails still follows the cluster when the sources fail, with the last manifests.
func (w *Workspace) findDetails(ctx context.Context, effect reconcile.Compare, next *Details) (rendered bool, err error) {
	app, hard := effect.App, effect.Due&reconcile.DueHardRefresh != 0
	c, err := w.connectToRead(app)
	if err != nil {
		return false, err
	}
	next.findings.Server, next.findings.ClusterName = c.Destination.Server, c.Destination.Name

	var manifests *render.Result
	var renderErr error
	if app.DeletionTimestamp == nil {
		manifests, renderErr = w.render(ctx, app, c, runner.Target{Refresh: effect.Due.Refreshes()}, hard)
		if rendered = renderErr == nil; rendered {
			next.Rendered = manifests
			next.findings.Manifests = &reconcile.Manifests{Revisions: manifests.Revisions, Types: manifests.Types, Digest: manifests.Digest, Helm3: manifests.Helm3}
		}
		manifests = next.Rendered
	}
	in := w.diffInput(app, c, manifests)
	in.Fresh = hard
	result, err := diff.Compare(ctx, in)
	if err == nil {
		err = w.learnDecrypted(ctx, c.View, result.Items)
	}
	if err != nil {
		return rendered, cmp.Or(renderErr, model.WithHeadline(err, "Failed to load live state"))
	}
	w.identifyCluster(ctx, c)

	found := summarize(app, result, manifests != nil)
	found.Children = w.children(c.Destination.Server, result.Items)
	found.ArgoControllers = w.argoControllers(c.Destination.Server, result.Items)
	orphans, orphanWarning := w.Scope(app, c).WatchOrphans(ctx)
	found.Orphans, found.Conditions = orphans, slices.Concat(result.Conditions, orphanWarning, feature.Warnings(c.Settings, app))
	if manifests != nil && manifests.Unverified != nil {
		found.Unverified, found.Conditions = true, append(found.Conditions, api.Condition{Type: api.ComparisonError, Message: manifests.Unverified.Error()})
	}
	if c.noAccount != nil {
		found.Conditions = append(found.Conditions, api.Condition{Type: api.SyncError, Message: model.Headlined(c.noAccount)})
	}
	if manifests != nil {
		found.Conditions = append(found.Conditions, manifests.Conditions...)
	}
	hideIn(found, w.Hidden().Hider())
	next.Connection, next.Input, next.Result, next.findings.Diff = c, in, result, found
	return rendered, renderErr
}

// hideIn masks what will be in the app's status.
func hideIn(found *reconcile.Diff, h model.Hider) {
	if h == nil {
		return
	}
	found.Summary.Images, found.Summary.ExternalURLs = h.Texts(found.Summary.Images), h.URLs(found.Summary.ExternalURLs)
	found.Health.Message, found.Worst.Message, found.Deleting.Message = h(found.Health.Message), h(found.Worst.Message), h(found.Deleting.Message)
	for i := range found.Conditions {
		found.Conditions[i].Message = h(found.Conditions[i].Message)
	}
	for _, resource := range found.Resources {
		if resource.Health != nil {
			resource.Health.Message = h(resource.Health.Message)
		}
	}
}

func summarize(app *api.Application, result *diff.Result, rendered bool) *reconcile.Diff {
	found := &reconcile.Diff{
		Status: result.Status, Health: result.Health, Partial: result.Partial, Recheck: result.Recheck,
		Resources: appstatus.Resources(app, result, rendered), Summary: appstatus.Summary(result),
	}
	worst := api.Suspended
	for _, item := range result.Items {
		if item.Rejected != nil {
			found.Rejections++
		}
		for _, phase := range []api.Phase{api.PreDelete, api.PostDelete} {
			if item.Hook && item.Desired != nil && slices.Contains(item.Desired.Annotations.Phases(), phase) && !slices.Contains(found.DeleteHooks, phase) {
				found.DeleteHooks = append(found.DeleteHooks, phase)
			}
		}
		live := item.Live
		if live == nil {
			continue
		}
		found.AnyLive = true
		subject := reconcile.Subject{Ref: item.Ref, Deleting: live.Deleting, Message: live.Health.Message}
		if live.Deleting {
			found.Deleting = cmp.Or(found.Deleting, subject)
		}
		if !item.Hook && !live.Health.Aside && live.Health.Status.WorseThan(worst) {
			found.Worst, worst = subject, live.Health.Status
		}
	}
	return found
}

// children picks the Applications and sets from a comparison with this server. A manifest that does not decode makes none.
func (w *Workspace) children(server string, items []diff.Item) []peers.Child {
	var children []peers.Child
	apps, sets := w.config.Settings.AppNamespaces(), w.config.Settings.SetNamespaces()
	for _, item := range items {
		ref := item.Ref
		isApp := plan.IsApplication(ref) && apps.Has(ref.Namespace)
		isSet := ref.GroupKind() == api.ApplicationSetKind.GroupKind() && sets.Has(ref.Namespace)
		if (!isApp && !isSet) || item.Desired == nil || item.Hook || item.Forbidden != nil || !w.config.Fleet.IsControlCluster(server) {
			continue
		}
		child := peers.Child{ID: apps.ID(ref.Namespace, ref.Name), IsSet: isSet}
		var err error
		switch {
		case item.Status == api.Synced:
		case isApp:
			child.App, err = control.Decode[api.Application](item.Desired.Object())
		default:
			if child.Set, err = control.Decode[api.ApplicationSet](item.Desired.Object()); err == nil {
				child.Reach = generators.PeerReach(child.Set)
			}
		}
		if err == nil {
			children = append(children, child)
		}
	}
	return children
}

func (w *Workspace) argoControllers(server string, items []diff.Item) []argocd.Controller {
	var controllers []argocd.Controller
	for _, item := range items {
		if item.Status == api.Synced || item.Desired == nil || item.Ref.Namespace != w.config.Fleet.Namespace {
			continue
		}
		if controller, ok := argocd.ControllerIn(item.Desired); ok && w.config.Fleet.IsControlCluster(server) {
			controllers = append(controllers, controller)
		}
	}
	return controllers
}

// reviewHolds returns those that last. It may render an older revision.
func (w *Workspace) reviewHolds(ctx context.Context, effect reconcile.Compare, found *Details) reconcile.Holds {
	if effect.Holds == (reconcile.Holds{}) || found.Input.ReadOnly {
		return effect.Holds
	}
	now := autosync.NewBaseline(model.RevisionIDs(found.Rendered.Revisions), effect.App.Spec.AllSources(), found.Rendered.Digest)
	review := func(baseline string) string {
		if baseline == "" {
			return ""
		}
		next, holds := autosync.ParseBaseline(baseline).Review(now, func(revisions []string) (string, error) {
			rendered, err := w.render(ctx, effect.App, found.Connection, runner.Target{Revisions: revisions}, false)
			if err != nil {
				return "", err
			}
			return rendered.Digest, nil
		})
		if !holds {
			return ""
		}
		return next.String()
	}
	holds := reconcile.Holds{Rollback: review(effect.Holds.Rollback)}
	// With nothing in the cluster, as after a restore into a new one, a sync can harm nothing.
	anyLive := slices.ContainsFunc(found.Items(), func(item diff.Item) bool { return item.Live != nil || item.Unreadable != nil })
	if found.Result.Status != api.Synced && anyLive && effect.SyncsItself {
		holds.Takeover = review(effect.Holds.Takeover)
	}
	return holds
}

// identifyTimeout keeps a cluster that hangs from delaying the comparisons of another.
const identifyTimeout = 3 * time.Second

// identifyCluster finds out, once, whether an app's destination is a cluster that has another address too.
func (w *Workspace) identifyCluster(ctx context.Context, c *Connection) {
	if len(c.Settings.Clusters) == 1 && c.Destination.Local {
		return
	}
	clusters := w.config.Fleet.Clusters
	identify := func(server, connection string, get func(context.Context) (*unstructured.Unstructured, error)) {
		if !clusters.Due(server, connection, time.Now()) {
			return
		}
		bounded, cancel := context.WithTimeout(ctx, identifyTimeout)
		defer cancel()
		var uid types.UID
		if namespace, err := get(bounded); err == nil && namespace != nil {
			uid = namespace.GetUID()
		}
		if ctx.Err() == nil {
			clusters.Learn(server, connection, uid, time.Now())
		}
	}
	identify(api.LocalServer, "", func(ctx context.Context) (*unstructured.Unstructured, error) {
		return w.config.Control.Get(ctx, kube.Key{Resource: control.Namespaces, Name: ownership.IdentityObject.Name})
	})
	if c.Destination.Server != api.LocalServer {
		identify(c.Destination.Server, c.Destination.Digest, func(ctx context.Context) (*unstructured.Unstructured, error) {
			return c.View.Get(ctx, ownership.IdentityObject)
		})
	}
}

// diagnose finds nothing about an object that the app's project may not see.
func (w *Workspace) diagnose(ctx context.Context, subject reconcile.Subject) *model.Cause {
	switch c := w.Details().Connection; {
	case c.Rules.Object(subject.Ref) != nil:
		return nil
	case subject.Deleting:
		return w.Hidden().Hider().Cause(diagnose.Deletion(ctx, c.View, subject.Ref))
	default:
		return w.Hidden().Hider().Cause(diagnose.Health(ctx, c.View, c.Settings.Health, subject.Ref))
	}
}
