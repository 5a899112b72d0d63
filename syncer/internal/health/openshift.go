package health

import (
	"cmp"

	"headway/syncer/api"
	"headway/syncer/model"
)

func openShiftRoute(obj fields) model.Health {
	admitted := 0
	for _, router := range obj.list("status", "ingress") {
		c := router.ownCondition("Admitted")
		if c.isFalse() {
			return degraded("router %s refuses it: %s", router.text("routerName"), c)
		}
		if c.isTrue() {
			admitted++
		}
	}
	if admitted == 0 {
		return progressing("no router has admitted it yet")
	}
	return healthy("admitted (routers: %d)", admitted)
}

func subscription(obj fields) model.Health {
	for _, name := range []string{"ResolutionFailed", "InstallPlanFailed", "BundleUnpackFailed"} {
		if c := obj.condition(name); c.isTrue() {
			return c.as(api.Degraded)
		}
	}
	installed, wanted := obj.text("status", "installedCSV"), obj.text("status", "currentCSV")
	approval := obj.condition("InstallPlanPending").reason == "RequiresApproval"
	switch state, catalog := obj.text("status", "state"), obj.condition("CatalogSourcesUnhealthy"); {
	case state == "UpgradeFailed":
		return degraded("the upgrade to %s failed", wanted)
	case state == "AtLatestKnown":
		return healthy("%s is installed", cmp.Or(installed, wanted))
	case approval && installed != "":
		return healthy("%s is installed, and the upgrade to %s waits for approval", installed, wanted)
	case approval:
		return progressing("the install plan for %s waits for approval", wanted)
	case state != "":
		return progressing("installing %s", wanted)
	case catalog.isTrue():
		return catalog.as(api.Progressing)
	}
	return noStatus
}
