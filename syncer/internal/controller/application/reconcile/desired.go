package reconcile

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/appstatus"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/model"
)

// verdictGrace is how long an app keeps its sync status while its repository cannot be reached, as under Argo CD.
const verdictGrace = 3 * time.Minute

// desired returns the Application as Headway would have it written now. It shares what it does not change.
func desired(s *State, p *pass) *api.Application {
	want, before, writes := *p.App.Application, &s.Desired.Status, s.Writer.Refusal == nil
	// What was compared before this process became the writer may be older than what the status says.
	if c := s.Comparison; c != nil && (!writes || !c.Began.Before(s.Writer.Since)) {
		setVerdict(&want, s, p)
		want.Status.Conditions = appstatus.KeepTimes(conditions(s, p), before.Conditions, p.Now)
		want.Status.Health.LastTransitionTime = before.Health.LastTransitionTime
		if want.Status.Health.Status != before.Health.Status || before.Health.LastTransitionTime == nil {
			want.Status.Health.LastTransitionTime = appstatus.Second(p.Now)
		}
	}
	if writes {
		setOperation(&want, &s.Operation)
		setAnnotations(&want, s, p)
		setFinalizers(&want, s, p.App.Application)
	}
	return &want
}

func setVerdict(want *api.Application, s *State, p *pass) {
	status, c, multi := &want.Status, s.Comparison, s.Comparison.Spec.MultiSource()
	status.ControllerNamespace, status.ResourceHealthSource = p.Settings.ControlNamespace, ""
	status.Sync.Status = syncStatus(s, p)
	status.Sync.ComparedTo = api.ComparedTo{Destination: c.Spec.Destination, IgnoreDifferences: c.Spec.IgnoreDifferences}
	if multi {
		status.Sync.ComparedTo.Sources = c.Spec.Sources
	} else {
		status.Sync.ComparedTo.Source = c.Spec.Source
	}
	// Clients wait for this to pass the end of their sync, so a comparison that failed counts too.
	if status.ReconciledAt = appstatus.Second(c.Began); c.Err == nil {
		status.ReconciledAt = appstatus.Second(c.JudgedAt)
	}
	if c.Manifests != nil && c.Err == nil {
		status.Sync.Revision, status.Sync.Revisions = oneOrMany(c.Revisions(), multi)
		status.SourceType, status.SourceTypes = oneOrMany(c.Manifests.Types, multi)
	}
	status.Health = api.HealthStatus{Status: api.HealthUnknown}
	if c.Diff != nil {
		status.Resources, status.Summary = c.Diff.Resources, c.Diff.Summary
		// With neither manifests nor objects there is nothing to judge, and with an invalid spec the objects may not be the app's.
		if (c.Manifests != nil || c.Diff.AnyLive) && !model.IsInvalidSpec(c.Err) {
			status.Health = api.HealthStatus{Status: c.Diff.Health.Status, Message: c.Diff.Health.Message}
		}
	}
	if want.DeletionTimestamp != nil {
		status.Health = api.HealthStatus{Status: api.Progressing, Message: "The app is being deleted."}
	} else if cause := s.Diagnosis.Cause; cause != nil && status.Health.Status != api.Healthy {
		status.Health.Message = cause.String()
	}
}

func syncStatus(s *State, p *pass) api.SyncCode {
	switch c := s.Comparison; {
	case c.Diff == nil || c.Manifests == nil:
	case p.App.DeletionTimestamp != nil:
		return api.OutOfSync
	case c.ReadAt.Before(s.Writer.Since):
	case c.Err == nil:
		return c.Diff.Status
	case !c.StaleSince.IsZero() && model.IsFault(c.Err) && sameTarget(c.JudgedSpec, c.Spec) && !p.Due(c.StaleSince.Add(verdictGrace)):
		return c.Diff.Status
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

func conditions(s *State, p *pass) []api.Condition {
	var all []api.Condition
	add := func(kind api.ConditionType, message string) {
		if message != "" {
			all = append(all, api.Condition{Type: kind, Message: message})
		}
	}
	c, app := s.Comparison, p.App.Application
	if model.IsInvalidSpec(c.Err) {
		add(api.InvalidSpecError, model.Headlined(c.Err))
	} else if c.Err != nil {
		add(api.ComparisonError, model.Headlined(c.Err))
	}
	if state := cmp.Or(s.Operation.State, app.Status.OperationState); app.DeletionTimestamp != nil && operation.ID(app, state) == operation.DeletionOf(app).ID {
		if state.Phase == api.Failed || state.Phase == api.Error {
			add(api.DeletionError, state.Message)
		} else {
			add(api.DeletionError, s.Operation.Waiting.Cause)
		}
	}
	if p.DependencyFault != nil {
		add(api.DependencyError, p.DependencyFault.Summary)
	}
	add(api.SyncError, s.AutoSync.refusal)
	add(api.SyncHeldWarning, s.AutoSync.Waits)
	add(api.AutoRollbackWarning, s.AutoRollback.Message)
	if c.Diff != nil {
		all = append(all, c.Diff.Conditions...)
	}
	return all
}

func setOperation(want *api.Application, o *Operation) {
	deletion := want.DeletionTimestamp != nil && (o.State == nil || operation.IsDeletion(&o.State.Operation))
	if deletion {
		want.Operation = nil
	}
	if o.State == nil {
		return
	}
	state := *o.State
	if live := want.Status.OperationState; state.Phase == api.Running && operation.LastID(want) == operation.ID(want, &state) && live.Phase == api.Terminating {
		state.Phase = api.Terminating
	}
	want.Status.OperationState = &state
	// The request is written with its ID, which tells it from one that arrives while this runs.
	unrecorded := o.origin != nil
	ours := unrecorded || (want.Operation != nil && operation.RequestID(want.Operation) == operation.RequestID(&state.Operation))
	if ours && state.Phase.Ended() {
		want.Operation = nil
	} else if unrecorded && !deletion {
		want.Operation = &state.Operation
	}
	if o.history != nil {
		want.Status.History = o.history
	}
	if o.loaded.Kinds != nil {
		want.Status.Resources = appstatus.WithKinds(want.Status.Resources, o.loaded.Kinds)
	}
}

func setAnnotations(want *api.Application, s *State, p *pass) {
	holds := s.holds(p.App)
	values := map[string]string{api.AnnotationRolledBack: cmp.Or(holds.Rollback, rollbackHold(s, p)), api.AnnotationTakeover: holds.Takeover}
	if o := &s.Operation; o.Phase == Ended && operation.HoldsInVain(o.State) {
		values[api.AnnotationRolledBack] = ""
	}
	if values[api.AnnotationReleaseHealth] = ""; s.AutoRollback.record.Serial > 0 {
		values[api.AnnotationReleaseHealth] = s.AutoRollback.record.String()
	}
	if editIsSpent(s, p) {
		values[api.AnnotationEditedBy] = ""
	}
	maps.DeleteFunc(values, func(key, value string) bool { return want.Annotations[key] == value })
	if asked := refreshRequest(want); asked != "" && asked == s.Comparing.servedRefresh {
		values[api.AnnotationRefresh], values[api.AnnotationRefreshTimestamp] = "", ""
	}
	for key, value := range values {
		want.Annotations = maps.Clone(want.Annotations)
		if delete(want.Annotations, key); value != "" {
			metav1.SetMetaDataAnnotation(&want.ObjectMeta, key, value)
		}
	}
}

// editIsSpent reports that no later sync would deploy the edit which api.AnnotationEditedBy tells of.
func editIsSpent(s *State, p *pass) bool {
	app := p.App.Application
	edit := app.Annotations[api.AnnotationEditedBy]
	if edit == "" || edit == s.Operation.edit || !p.SyncsItself() || operation.Editor(app) == "" {
		return true
	}
	c := s.Current(app, time.Time{})
	return c != nil && c.Diff.Status == api.Synced && !s.Operation.Busy()
}

func setFinalizers(want *api.Application, s *State, app *api.Application) {
	if app.DeletionTimestamp != nil {
		if !s.Operation.Busy() && operation.DeletionPhase(app) == api.Succeeded {
			want.Finalizers = slices.DeleteFunc(slices.Clone(want.Finalizers), api.IsAppFinalizer)
		}
	} else if c := s.Current(app, time.Time{}); c != nil {
		want.Finalizers = withFinalizer(want.Finalizers, api.FinalizerPreDelete, slices.Contains(c.Diff.DeleteHooks, api.PreDelete))
		want.Finalizers = withFinalizer(want.Finalizers, api.FinalizerPostDelete, slices.Contains(c.Diff.DeleteHooks, api.PostDelete))
	}
}

func withFinalizer(finalizers []string, name string, needed bool) []string {
	matches := func(finalizer string) bool { return strings.HasPrefix(finalizer, name) }
	switch has := slices.ContainsFunc(finalizers, matches); {
	case needed && !has:
		return append(slices.Clone(finalizers), name)
	case has && !needed:
		return slices.DeleteFunc(slices.Clone(finalizers), matches)
	}
	return finalizers
}
