// Package appstatus makes the parts of an Application's status from a comparison or an operation,
// and cuts the whole to a size that the API server takes. It does no I/O, and changes nothing that it is given.
package appstatus

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/diff"
	"headway/syncer/model"
)

// Resources lists a comparison's objects. With no manifests to go by, nothing is said to need pruning that did not before.
func Resources(obj *api.Application, result *diff.Result, rendered bool) []api.ResourceStatus {
	var statuses []api.ResourceStatus
	for _, item := range result.Items {
		if item.Hook && item.Live == nil {
			continue
		}
		r := api.ResourceStatus{
			Group: item.Ref.Group, Kind: item.Ref.Kind, Namespace: item.Ref.Namespace, Name: item.Ref.Name,
			Hook: item.Hook, RequiresPruning: item.Prune && rendered,
		}
		if r.Status = item.Status; item.Hook {
			r.Status = ""
		} else if !rendered {
			r.Status = api.SyncUnknown
		}
		if live := item.Live; live != nil {
			options := append(live.Annotations.Options(), obj.Spec.Policy().SyncOptions...)
			r.Version, r.SyncWave = live.Version, int64(live.Annotations.Wave())
			r.RequiresDeletionConfirmation = options.Has("Delete=confirm") || options.Has("Prune=confirm")
		}
		if item.Desired != nil {
			r.Version, r.SyncWave = item.Desired.Version, int64(item.Desired.Annotations.Wave())
		}
		if health := HealthOf(item); health.Status != "" {
			r.Health = &api.HealthStatus{Status: health.Status, Message: health.Message}
		}
		statuses = append(statuses, r)
	}
	return statuses
}

// HealthOf is that of the live object, or says why there is none.
func HealthOf(item diff.Item) model.Health {
	switch {
	case item.Live != nil:
		return item.Live.Health.Health
	case item.Unreadable != nil:
		return model.Health{Status: api.HealthUnknown, Message: item.Unreadable.Error()}
	case item.Hook:
		return model.Health{}
	}
	return model.Health{Status: api.Missing}
}

// Summary gathers the images and addresses of the live objects.
func Summary(result *diff.Result) api.Summary {
	var summary api.Summary
	for _, item := range result.Items {
		summary.IsAppOfApps = summary.IsAppOfApps || item.Ref.GroupKind() == api.ApplicationKind.GroupKind()
		if item.Live != nil && !item.Hook {
			summary.Images = append(summary.Images, item.Live.Health.Images...)
			summary.ExternalURLs = append(summary.ExternalURLs, item.Live.Health.URLs...)
		}
	}
	slices.Sort(summary.Images)
	slices.Sort(summary.ExternalURLs)
	summary.Images, summary.ExternalURLs = slices.Compact(summary.Images), slices.Compact(summary.ExternalURLs)
	return summary
}

// Second is a time as it reads back from the API server.
func Second(t time.Time) *metav1.Time { return &metav1.Time{Time: t.Truncate(time.Second)} }

// KeepTimes stamps each condition with when it began.
func KeepTimes(conditions, before []api.Condition, now time.Time) []api.Condition {
	conditions = slices.Clone(conditions)
	for i, condition := range conditions {
		at := slices.IndexFunc(before, func(old api.Condition) bool { return old.Type == condition.Type && old.Message == condition.Message })
		if conditions[i].LastTransitionTime = Second(now); at >= 0 && before[at].LastTransitionTime != nil {
			conditions[i].LastTransitionTime = before[at].LastTransitionTime
		}
	}
	return conditions
}

// WithEntry returns the app's history with the entry for a sync that has succeeded.
func WithEntry(obj *api.Application, state *api.OperationState) []api.HistoryEntry {
	history, result := obj.Status.History, state.SyncResult
	entry := api.HistoryEntry{
		DeployedAt: *state.FinishedAt, DeployStartedAt: &state.StartedAt, InitiatedBy: state.Operation.InitiatedBy,
		Revision: result.Revision, Revisions: result.Revisions, Source: result.Source, Sources: result.Sources,
	}
	if len(history) > 0 {
		entry.ID = history[len(history)-1].ID + 1
	}
	limit := int64(10)
	if obj.Spec.RevisionHistoryLimit != nil && *obj.Spec.RevisionHistoryLimit >= 0 {
		limit = *obj.Spec.RevisionHistoryLimit
	}
	history = append(slices.Clone(history), entry)
	return history[max(0, int64(len(history))-limit):]
}
