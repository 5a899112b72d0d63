package health

import (
	"cmp"
	"slices"

	"headway/syncer/api"
	"headway/syncer/model"
)

// refuses tells a refusal from what is not so yet. Programmed is also False for as long as a load balancer takes.
func refuses(c condition) bool {
	if c.name == "Programmed" {
		return c.isFalse() && (c.reason == "Invalid" || c.reason == "AddressNotUsable")
	}
	return c.isFalse() && !slices.Contains([]string{"Pending", "NotReconciled", "Waiting"}, c.reason)
}

// unmet returns the worst of the named conditions that is there and not true, or the zero value.
func unmet(holder fields, names ...string) model.Health {
	var worst model.Health
	for _, name := range names {
		switch c := holder.ownCondition(name); {
		case refuses(c):
			return c.as(api.Degraded)
		case c.present() && !c.isTrue():
			worst = cmp.Or(worst, c.as(api.Progressing))
		}
	}
	return worst
}

func gatewayClass(obj fields) model.Health {
	return cmp.Or(unmet(obj.at("status"), "Accepted"), readiness(obj.condition("Accepted")))
}

func gateway(obj fields) model.Health {
	if health := unmet(obj.at("status"), "Accepted", "Programmed"); health.Status != "" {
		return health
	}
	if !obj.condition("Programmed").present() {
		return noStatus
	}
	listeners := obj.list("status", "listeners")
	for _, listener := range listeners {
		if health := unmet(listener, "Accepted", "ResolvedRefs", "Programmed"); health.Status != "" {
			health.Message = "listener " + listener.text("name") + ": " + health.Message
			return health
		}
	}
	return healthy("programmed (listeners: %d)", len(listeners))
}

var gatewayRoute = attachedTo("parents", "parentRef")

// attachedTo judges an object on which each gateway reports by itself.
func attachedTo(list, refField string) rule {
	return func(obj fields) model.Health {
		var worst model.Health
		// A gateway that the spec no longer names may leave its last word behind.
		current := slices.DeleteFunc(obj.list("status", list), func(entry fields) bool {
			seen, tells := observedGeneration(fields{"status": map[string]any(entry)})
			return tells && seen < obj.generation()
		})
		for _, entry := range current {
			if health := unmet(entry, "Accepted", "ResolvedRefs"); health.Status.WorseThan(worst.Status) {
				worst = model.Health{Status: health.Status, Message: entry.text(refField, "name") + ": " + health.Message}
			}
		}
		if len(current) == 0 {
			return progressing("no gateway has accepted it yet")
		}
		return cmp.Or(worst, healthy("accepted (gateways: %d)", len(current)))
	}
}
