package syncer

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/application/appstatus"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diff"
	"headway/syncer/model"
)

// verdictGrace is how long an app keeps its sync status while its repository cannot be reached, as under Argo CD.
const verdictGrace = 3 * time.Minute

// wanted returns the Application as Headway would have it written now. It shares what it does not change.
func (a *app) wanted(held *heldObject, refusal error) *api.Application {
	want := *held.Application
	found, before := a.assessment.Load(), &a.snapshot.Load().Object.Status
	// What was compared before this process became the writer may be older than what the status says.
	if found != nil && (refusal != nil || !found.began.Before(*a.writableSince.Load())) {
		a.fillVerdict(&want, found)
		want.Status.Conditions = appstatus.KeepTimes(a.conditions(found), before.Conditions)
		want.Status.Health.LastTransitionTime = before.Health.LastTransitionTime
		if want.Status.Health.Status != before.Health.Status || before.Health.LastTransitionTime == nil {
			want.Status.Health.LastTransitionTime = appstatus.Second(time.Now())
		}
	}
	if refusal == nil {
		a.fillOperation(&want)
		a.fillMetadata(&want, a.baselines(held))
	}
	return &want
}

func (a *app) fillVerdict(want *api.Application, found *assessment) {
	status, spec := &want.Status, found.spec
	status.ControllerNamespace, status.ResourceHealthSource = a.engine.config.Namespace, ""
	status.Sync.ComparedTo = api.ComparedTo{Destination: spec.Destination, IgnoreDifferences: spec.IgnoreDifferences}
	if spec.MultiSource() {
		status.Sync.ComparedTo.Sources = spec.Sources
	} else {
		status.Sync.ComparedTo.Source = spec.Source
	}
	status.Sync.Status = a.syncCode(want, found)
	if !found.at.IsZero() {
		status.ReconciledAt = appstatus.Second(found.at)
	}
	if rendered := found.rendered; rendered != nil && found.err == nil {
		status.Sync.Revision, status.Sync.Revisions = oneOrMany(model.RevisionIDs(rendered.Revisions), spec.MultiSource())
		status.SourceType, status.SourceTypes = oneOrMany(rendered.Types, spec.MultiSource())
	}
	status.Health = api.HealthStatus{Status: api.HealthUnknown}
	if found.result != nil {
		status.Resources, status.Summary = found.resources, appstatus.Summary(found.result)
		status.Health = api.HealthStatus{Status: found.result.Health.Status, Message: found.result.Health.Message}
		if found.rendered == nil && !slices.ContainsFunc(found.items(), func(item diff.Item) bool { return item.Live != nil }) {
			status.Health = api.HealthStatus{Status: api.HealthUnknown} // Nothing is known to be wanted, and nothing is there.
		}
	}
	if want.DeletionTimestamp != nil {
		status.Health = api.HealthStatus{Status: api.Progressing, Message: "The app is being deleted."}
	} else if cause := a.explained.cause; cause != nil && status.Health.Status != api.Healthy {
		status.Health.Message = cause.String()
	}
}

func (a *app) syncCode(obj *api.Application, found *assessment) api.SyncCode {
	switch {
	case found.result == nil || found.rendered == nil:
		return api.SyncUnknown
	case obj.DeletionTimestamp != nil:
		return api.OutOfSync
	case a.stale(found):
		return api.SyncUnknown
	case found.err == nil, !found.staleSince.IsZero() && isFault(found.err) && sameTarget(found.judged, found.spec) && !a.ring(found.staleSince.Add(verdictGrace)):
		return found.result.Status
	}
	return api.SyncUnknown
}

// sameTarget reports whether a verdict on one spec says anything about another.
func sameTarget(a, b *api.ApplicationSpec) bool {
	return a.Destination == b.Destination && reflect.DeepEqual(a.AllSources(), b.AllSources())
}

func oneOrMany[T any](values []T, multi bool) (one T, many []T) {
	if multi || len(values) != 1 {
		return one, values
	}
	return values[0], nil
}

func (a *app) conditions(found *assessment) []api.Condition {
	var conditions []api.Condition
	add := func(kind api.ConditionType, message string) {
		if message != "" {
			conditions = append(conditions, api.Condition{Type: kind, Message: message})
		}
	}
	if errors.As(found.err, new(invalidSpec)) {
		add(api.InvalidSpecError, found.err.Error())
	} else if found.err != nil {
		add(api.ComparisonError, found.err.Error())
	}
	if op := a.operating.shown; op != nil && op.Kind.Deletes() && a.object().DeletionTimestamp != nil {
		if op.Wait != nil && op.Wait.Cause != nil && troubled(op) {
			add(api.DeletionError, op.Wait.String())
		} else if op.Phase == api.Failed || op.Phase == api.Error {
			add(api.DeletionError, op.Message)
		}
	}
	if a.misordered != nil {
		add(api.DependencyError, a.misordered.Summary)
	}
	add(api.SyncError, a.auto.refusal)
	add(api.SyncHeldWarning, a.auto.hold)
	return append(conditions, found.conditions...)
}

func (a *app) fillOperation(want *api.Application) {
	o := &a.operating
	if want.DeletionTimestamp != nil && (o.state == nil || operation.IsDeletion(&o.state.Operation)) {
		want.Operation = nil
	}
	if o.state == nil {
		return
	}
	state := *o.state
	if live := want.Status.OperationState; o.recorded && live != nil && live.Phase == api.Terminating && state.Phase == api.Running && operation.ID(want, live) == operation.ID(want, &state) {
		state.Phase = api.Terminating
	}
	want.Status.OperationState = &state
	// The request is written with its ID, which tells it from one that arrives while this runs.
	ours := !o.recorded || (want.Operation != nil && operation.RequestID(want.Operation) == operation.RequestID(&state.Operation))
	if ours && state.Phase.Ended() {
		want.Operation = nil
	} else if !o.recorded {
		want.Operation = &state.Operation
	}
	if o.history != nil {
		want.Status.History = o.history
	}
	if o.run != nil && o.run.kinds.Load() != nil {
		want.Status.Resources = appstatus.WithKinds(want.Status.Resources, *o.run.kinds.Load())
	}
}

func (a *app) fillMetadata(want *api.Application, holds baselines) {
	if asked := refreshAsked(want); asked != "" && asked == a.comparing.servedRefresh {
		want.Annotations = maps.Clone(want.Annotations)
		delete(want.Annotations, api.AnnotationRefresh)
		delete(want.Annotations, api.AnnotationRefreshTimestamp)
	}
	for key, value := range map[string]string{api.AnnotationRolledBack: holds.rollback, api.AnnotationTakeover: holds.takeover} {
		if want.Annotations[key] == value {
			continue
		}
		want.Annotations = maps.Clone(want.Annotations)
		if delete(want.Annotations, key); value != "" {
			metav1.SetMetaDataAnnotation(&want.ObjectMeta, key, value)
		}
	}
	found := a.current(want, time.Time{})
	switch {
	case a.operating.deleted:
		want.Finalizers = slices.DeleteFunc(slices.Clone(want.Finalizers), operation.IsAppFinalizer)
	case want.DeletionTimestamp == nil && found != nil:
		want.Finalizers = hookFinalizer(want.Finalizers, api.FinalizerPreDelete, hasHook(found, api.PreDelete))
		want.Finalizers = hookFinalizer(want.Finalizers, api.FinalizerPostDelete, hasHook(found, api.PostDelete))
	}
}

func hasHook(found *assessment, phase api.Phase) bool {
	return slices.ContainsFunc(found.items(), func(item diff.Item) bool {
		return item.Hook && item.Desired != nil && slices.Contains(item.Desired.Annotations.Phases(), phase)
	})
}

func hookFinalizer(finalizers []string, name string, needed bool) []string {
	matches := func(finalizer string) bool { return strings.HasPrefix(finalizer, name) }
	switch has := slices.ContainsFunc(finalizers, matches); {
	case needed && !has:
		return append(slices.Clone(finalizers), name)
	case has && !needed:
		return slices.DeleteFunc(slices.Clone(finalizers), matches)
	}
	return finalizers
}

func setOf(obj *api.Application) string {
	if owner := metav1.GetControllerOf(obj); owner != nil && owner.Kind == api.ApplicationSetKind.Kind {
		return owner.Name
	}
	return ""
}

// parentOf reads the tracking mark that an app of apps has put on this one.
func (a *app) parentOf(obj *api.Application) string {
	parent := ""
	if tracking := a.engine.settings.Snapshot().Tracking; tracking.Method == settings.TrackLabel {
		parent = obj.Labels[tracking.LabelKey]
	} else if id, ok := strings.CutSuffix(obj.Annotations[api.AnnotationTrackingID], ":argoproj.io/Application:"+obj.Namespace+"/"+obj.Name); ok {
		parent = id
	}
	if parent == a.id {
		return ""
	}
	return parent
}
