package health

import (
	"regexp"

	"headway/syncer/api"
)

// standard reads the conditions that most controllers share. With none of them, the object has no health.
func standard(obj fields) verdict {
	ready := firstCondition(obj, "Ready", "Available", "Healthy", "Succeeded", "ACK.ResourceSynced")
	if ready.present() && obj.flag("spec", "suspend") {
		return suspended("suspended by spec.suspend")
	}
	for _, name := range []string{"Stalled", "Failed", "Degraded", "ACK.Terminal"} {
		if c := obj.condition(name); c.isTrue() {
			return c.as(api.Degraded)
		}
	}
	switch reconciling := obj.condition("Reconciling"); {
	case reconciling.isTrue() && !ready.isFalse():
		return reconciling.as(api.Progressing)
	case !ready.present():
		return verdict{}
	case ready.name == "Available" && wantedReplicas(obj) == 0:
		return healthy("scaled to 0 replicas")
	}
	return readiness(ready)
}

// readiness judges a condition that is False both on the way up and after a failure. Only its reason tells which.
func readiness(ready condition) verdict {
	switch {
	case ready.isTrue():
		return ready.as(api.Healthy)
	case ready.isFalse() && failure.MatchString(ready.reason):
		return ready.as(api.Degraded)
	}
	return ready.as(api.Progressing)
}

var failure = regexp.MustCompile(`Fail|Error|^Err|Invalid|Denied|Rejected`)

func firstCondition(obj fields, names ...string) condition {
	for _, name := range names {
		if c := obj.condition(name); c.present() {
			return c
		}
	}
	return condition{}
}

// observedGeneration returns the generation that the status is about, and whether the controller tells it at all.
// Of conditions the newest counts, as controllers leave those that have not changed.
func observedGeneration(obj fields) (int64, bool) {
	status := obj.at("status")
	newest := status.number("observedGeneration")
	if newest > 0 {
		return newest, true
	}
	for _, holder := range append(append(status.list("parents"), status.list("ancestors")...), status) {
		for _, entry := range holder.list("conditions") {
			newest = max(newest, entry.number("observedGeneration"))
		}
	}
	return newest, newest > 0
}
