package health

import (
	"cmp"

	"headway/syncer/api"
	"headway/syncer/model"
)

// phases maps status.phase to health.
type phases map[string]api.HealthCode

var (
	workflowPhases = phases{
		"Pending": api.Progressing, "Running": api.Progressing, "Succeeded": api.Healthy, "Failed": api.Degraded, "Error": api.Degraded,
	}
	analysisPhases = phases{
		"Pending": api.Progressing, "Running": api.Progressing, "Successful": api.Healthy, "Failed": api.Degraded, "Error": api.Degraded,
		"Inconclusive": api.HealthUnknown,
	}
	rolloutPhases = phases{"Progressing": api.Progressing, "Paused": api.Suspended, "Healthy": api.Healthy, "Degraded": api.Degraded}
)

func byPhase(known phases) rule {
	return func(obj fields) model.Health {
		phase := obj.text("status", "phase")
		status, ok := known[phase]
		switch {
		case phase == "":
			return noStatus
		case !ok:
			return unknownPhase(phase)
		}
		return model.Health{Status: status, Message: withDetail(phase, cmp.Or(obj.text("status", "message"), obj.text("status", "progress")))}
	}
}

func rollout(obj fields) model.Health {
	// A Rollout that takes its pods from a Deployment changes with that, while its own generation stays.
	if wanted := obj.annotation("rollout.argoproj.io/workload-generation"); obj.at("spec", "workloadRef") != nil && wanted != obj.text("status", "workloadObservedGeneration") {
		return progressing(silentController+"seen generation %s of its workload yet", wanted)
	}
	health := byPhase(rolloutPhases)(obj)
	if health.Status == api.Healthy {
		return healthy("%d of %d replicas available", obj.number("status", "availableReplicas"), wantedReplicas(obj))
	}
	return health
}

// cronWorkflow has no status until its first run, which may be a month away.
func cronWorkflow(obj fields) model.Health {
	if c := firstCondition(obj, "SpecError", "SubmissionError"); c.isTrue() {
		return c.as(api.Degraded)
	}
	if last := obj.text("status", "lastScheduledTime"); last != "" {
		return healthy("last scheduled at %s", last)
	}
	return healthy("has not been scheduled yet")
}

func applicationSet(obj fields) model.Health {
	switch failed, current, rolling := obj.condition("ErrorOccurred"), obj.condition("ResourcesUpToDate"), obj.condition("RolloutProgressing"); {
	case failed.isTrue():
		return failed.as(api.Degraded)
	case current.isFalse():
		return current.as(api.Degraded)
	case rolling.isTrue():
		return rolling.as(api.Progressing)
	case current.isTrue():
		return current.as(api.Healthy)
	}
	return noStatus
}
