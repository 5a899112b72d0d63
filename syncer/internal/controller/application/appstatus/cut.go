package appstatus

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

// The API server refuses an object past 1.5 MiB, and a write takes seconds well before that.
// These limits keep a status under about 700 KiB. Pages and the history always have everything.
const (
	maxResources    = 1000
	maxResults      = 500
	maxConditions   = 20
	maxSummary      = 100
	maxMessage      = 4000
	maxHistoryBytes = 128 << 10
	maxImageBytes   = 64 << 10
)

// Cut returns a status that fits, and that says so if a list was shortened.
func Cut(status api.ApplicationStatus) api.ApplicationStatus {
	var notes []string
	// A status that was cut before keeps one warning, the newest.
	isWarning := func(c api.Condition) bool { return c.Type == api.StatusCutWarning }
	var warning []api.Condition
	if at := slices.IndexFunc(status.Conditions, isWarning); at >= 0 {
		warning, status.Conditions = status.Conditions[at:at+1], slices.DeleteFunc(slices.Clone(status.Conditions), isWarning)
	}
	if total := len(status.Resources); total > maxResources {
		// Headway finds what an app owns by the kinds and namespaces listed here, so each must stay.
		status.Resources = WithKinds(mostTelling(status.Resources, maxResources, func(r api.ResourceStatus) bool {
			return r.Status != api.Synced || (r.Health != nil && r.Health.Status != api.Healthy)
		}), OneOfEachKind(status.Resources))
		if len(status.Resources) < total {
			notes = append(notes, fmt.Sprintf("%d of %d resources", len(status.Resources), total))
		}
	}
	status.Resources = shortenEach(status.Resources, func(r api.ResourceStatus) string { return cmp.Or(r.Health, noHealth).Message },
		func(r *api.ResourceStatus, text string) {
			r.Health = &api.HealthStatus{Status: r.Health.Status, Message: text, LastTransitionTime: r.Health.LastTransitionTime}
		}, model.LineLength)
	if status.OperationState != nil {
		status.OperationState = cutState(*status.OperationState, &notes)
	}
	for len(status.History) > 1 && encodedSize(status.History) > maxHistoryBytes {
		status.History = status.History[1:]
	}
	status.Health.Message = model.Shorten(status.Health.Message, maxMessage)
	status.Summary.Images, status.Summary.ExternalURLs = first(status.Summary.Images, maxSummary), first(status.Summary.ExternalURLs, maxSummary)
	if total := len(status.Conditions); total > maxConditions {
		notes = append(notes, fmt.Sprintf("%d of %d conditions", maxConditions, total))
		status.Conditions = mostTelling(status.Conditions, maxConditions, func(c api.Condition) bool { return c.Type.IsError() })
	}
	status.Conditions = shortenEach(status.Conditions, func(c api.Condition) string { return c.Message }, func(c *api.Condition, text string) { c.Message = text }, maxMessage)
	if len(notes) > 0 {
		message := "To stay small, this status lists " + strings.Join(notes, " and ") + ". The dashboard and the API have all of them."
		warning = []api.Condition{{Type: api.StatusCutWarning, Message: message}}
	}
	status.Conditions = append(status.Conditions, warning...)
	return status
}

func cutState(state api.OperationState, notes *[]string) *api.OperationState {
	state.Message = model.Shorten(state.Message, maxMessage)
	if state.SyncResult == nil {
		return &state
	}
	result := *state.SyncResult
	if total := len(result.Resources); total > maxResults {
		*notes = append(*notes, fmt.Sprintf("%d of %d sync results", maxResults, total))
		result.Resources = mostTelling(result.Resources, maxResults, func(r api.ResourceResult) bool { return r.HookType != "" || r.Status != api.ResultSynced })
	}
	result.Resources = shortenEach(result.Resources, func(r api.ResourceResult) string { return r.Message }, func(r *api.ResourceResult, text string) { r.Message = text }, 2*model.LineLength)
	room := maxImageBytes
	for i, r := range result.Resources {
		if room -= len(strings.Join(r.Images, `","`)); room < 0 {
			result.Resources[i].Images = nil
		}
	}
	state.SyncResult = &result
	return &state
}

// mostTelling keeps limit of the items, those that tell of trouble first.
func mostTelling[T any](items []T, limit int, telling func(T) bool) []T {
	kept := make([]T, 0, limit)
	for _, wanted := range []bool{true, false} {
		for _, item := range items {
			if len(kept) < limit && telling(item) == wanted {
				kept = append(kept, item)
			}
		}
	}
	return kept
}

func first[T any](items []T, limit int) []T { return items[:min(len(items), limit)] }

var noHealth = &api.HealthStatus{}

// shortenEach copies the items only if it must change one.
func shortenEach[T any](items []T, message func(T) string, set func(*T, string), limit int) []T {
	copied := false
	for i, item := range items {
		if short := model.Shorten(message(item), limit); short != message(item) {
			if !copied {
				items, copied = slices.Clone(items), true
			}
			set(&items[i], short)
		}
	}
	return slices.Clip(items)
}

func encodedSize(history []api.HistoryEntry) int {
	text, err := json.Marshal(history)
	if err != nil {
		return 0 // The write reports it.
	}
	return len(text)
}

func kindAndNamespace(r api.ResourceStatus) model.Ref {
	return model.Ref{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace}
}

// OneOfEachKind keeps the first resource of each kind and namespace.
func OneOfEachKind(resources []api.ResourceStatus) []api.ResourceStatus {
	return WithKinds(nil, resources)
}

// WithKinds adds to resources the first of more for each kind and namespace that it lacks.
func WithKinds(resources, more []api.ResourceStatus) []api.ResourceStatus {
	listed := map[model.Ref]bool{}
	for _, r := range resources {
		listed[kindAndNamespace(r)] = true
	}
	resources = slices.Clip(resources)
	for _, r := range more {
		if !listed[kindAndNamespace(r)] {
			listed[kindAndNamespace(r)] = true
			resources = append(resources, r)
		}
	}
	return resources
}
