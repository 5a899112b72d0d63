package diff

import (
	"fmt"
	"maps"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
)

func (c *comparison) status() api.SyncCode {
	status, forbidden := api.Synced, false
	if c.namespaceDiffers() {
		status = api.OutOfSync
	}
	for _, item := range c.result.Items {
		switch {
		case item.Desired == nil && item.Forbidden != nil:
		case item.Forbidden != nil:
			forbidden = forbidden || !item.Hook
		case item.Prune && item.Live.Annotations.HasCompareOption("IgnoreExtraneous"):
		case item.Status == api.SyncUnknown, item.Unreadable != nil:
			return api.SyncUnknown
		case item.Status == api.OutOfSync:
			status = api.OutOfSync
		}
	}
	// An object that the project forbids is not read, so the app may differ, and is never known not to.
	if c.result.Partial != nil || forbidden && status == api.Synced {
		return api.SyncUnknown
	}
	return status
}

// health is the worst among the app's own objects. One that is absent lowers it only when all are.
func (c *comparison) health() model.Health {
	worst := model.Health{Status: api.Healthy}
	var declared, present bool
	for _, item := range c.result.Items {
		if item.Hook || item.Forbidden != nil {
			continue
		}
		if declared = true; item.Live == nil {
			if item.Unreadable != nil {
				return model.Health{Status: api.HealthUnknown, Message: item.Ref.Short() + " cannot be read"}
			}
			continue
		}
		present = true
		health := item.Live.Health
		if !health.Aside && item.Live.UID != c.App.UID && health.Status.WorseThan(worst.Status) {
			worst = model.Health{Status: health.Status, Message: item.Ref.Short() + ": " + health.Message}
		}
	}
	if declared && !present {
		return model.Health{Status: api.Missing}
	}
	return worst
}

// maxConditions is how many conditions of one type an app shows.
const maxConditions = 10

// report gathers conditions, each once.
type report struct {
	list  []api.Condition
	seen  map[string]bool
	count map[api.ConditionType]int
}

func (r *report) add(kind api.ConditionType, message string) {
	if r.seen == nil {
		r.seen, r.count = map[string]bool{}, map[api.ConditionType]int{}
	}
	if r.seen[message] {
		return
	}
	r.seen[message] = true
	if r.count[kind]++; r.count[kind] <= maxConditions {
		r.list = append(r.list, api.Condition{Type: kind, Message: message})
	}
}

func (r *report) conditions() []api.Condition {
	list := r.list
	for _, kind := range slices.Sorted(maps.Keys(r.count)) {
		if more := r.count[kind] - maxConditions; more > 0 {
			list = append(list, api.Condition{Type: kind, Message: fmt.Sprintf("%d more of this type are not shown", more)})
		}
	}
	return list
}
