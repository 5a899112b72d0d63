package reconcile

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/model"
)

const (
	// maxListed and maxMessage keep a status well below the API server's limit.
	maxListed  = 1000
	maxMessage = 500
)

// fault is one thing that is wrong with a set, under its word in the conditions.
type fault struct {
	reason string
	err    error
	// app is empty for a fault of the whole set.
	app string
}

func (f fault) String() string {
	if f.app == "" {
		return model.Headlined(f.err)
	}
	return "app " + f.app + ": " + f.err.Error()
}

// generationFaults are those that leave the wanted apps unknown.
func (p *pass) generationFaults() []fault {
	if p.Unknown != nil {
		return []fault{{reason: "ApplicationGenerationFromParamsError", err: p.Unknown}}
	}
	var faults []fault
	if p.generation.current {
		for _, failure := range p.Generated.Failures {
			reason := "ApplicationGenerationFromParamsError"
			if failure.Template {
				reason = "RenderTemplateParamsError"
			}
			faults = append(faults, fault{reason: reason, err: failure.Err})
		}
	}
	return faults
}

func (p *pass) faults() []fault {
	faults := p.generationFaults()
	if p.rollout.invalid != nil {
		faults = append(faults, fault{reason: "InvalidRolloutConfig", err: p.rollout.invalid})
	}
	for _, it := range p.plan {
		if it.problem != nil {
			faults = append(faults, fault{reason: it.reason, err: it.problem, app: it.name})
		}
	}
	if p.round.err != nil {
		faults = append(faults, fault{reason: "UpdateApplicationError", err: p.round.err})
	}
	return faults
}

func summary(first string, count int) string {
	first = model.Shorten(first, maxMessage)
	if count > 1 {
		return fmt.Sprintf("%s (and %d more)", first, count-1)
	}
	return first
}

// newStatus keeps the last verdicts while the generators are at work on a new spec.
func (p *pass) newStatus() api.SetStatus {
	status := p.status
	if !p.planned && p.Unknown == nil {
		return status
	}
	last := status
	status.Conditions = p.conditions()
	for i := range status.Conditions {
		condition := &status.Conditions[i]
		was := last.Condition(condition.Type)
		condition.LastTransitionTime = p.transition(was.Status == condition.Status, was.LastTransitionTime)
	}
	status.Health = healthOf(&status)
	if p.planned {
		status.Resources, status.ResourcesCount = p.resources()
		status.ApplicationStatus = p.rolloutStatus(last.ApplicationStatus)
	}
	return status
}

// transition has whole seconds, so that it equals what the API server gives back.
func (p *pass) transition(same bool, last *metav1.Time) *metav1.Time {
	if same && last != nil {
		return last
	}
	return new(metav1.NewTime(p.now).Rfc3339Copy())
}

func condition(kind api.SetConditionType, holds bool, reason, message string) api.SetCondition {
	status := metav1.ConditionFalse
	if holds {
		status = metav1.ConditionTrue
	}
	return api.SetCondition{Type: kind, Status: status, Reason: reason, Message: message}
}

func (p *pass) conditions() []api.SetCondition {
	const fine, upToDate = "All applications have been generated successfully", "ApplicationSetUpToDate"
	failed := condition(api.ErrorOccurred, false, upToDate, fine)
	generated := condition(api.ParametersGenerated, true, "ParametersGenerated", "Successfully generated parameters for all Applications")
	current := condition(api.ResourcesUpToDate, true, upToDate, fine)
	held := p.heldCondition()
	if len(held) > 0 {
		current = condition(api.ResourcesUpToDate, false, held[0].Reason, held[0].Message)
	}
	if faults := p.faults(); len(faults) > 0 {
		message := summary(faults[0].String(), len(faults))
		failed = condition(api.ErrorOccurred, true, faults[0].reason, message)
		current = condition(api.ResourcesUpToDate, false, faults[0].reason, message)
		if len(p.generationFaults()) > 0 {
			generated = condition(api.ParametersGenerated, false, faults[0].reason, message)
		}
	}
	conditions := slices.Concat([]api.SetCondition{failed, generated, current}, held, p.rolloutConditions())
	if waits := p.deletionWaits(); len(waits) > 0 {
		conditions = append(conditions, condition(api.WaitingForDeletion, true, "ApplicationDeleting", summary(waits[0].String(), len(p.plan.with(model.SetDeleting)))))
	}
	return conditions
}

// heldCondition outlasts a failure of the generators, so that the hold is still there afterwards.
func (p *pass) heldCondition() []api.SetCondition {
	if last := p.status.Condition(api.DeletionHeld); last.Type != "" && len(p.generationFaults()) > 0 {
		return []api.SetCondition{last}
	}
	if p.held.code == "" {
		return nil
	}
	return []api.SetCondition{condition(api.DeletionHeld, true, p.held.reason, p.heldSummary()+". To delete them: "+p.confirmCommand())}
}

func (p *pass) rolloutConditions() []api.SetCondition {
	switch {
	case p.rollout.invalid != nil:
		return []api.SetCondition{condition(api.InvalidRolloutConfig, true, "InvalidRolloutConfig", p.rollout.invalid.Error())}
	case p.rollout.steps == nil:
		return nil
	case p.rollout.open == 0:
		return []api.SetCondition{condition(api.RolloutProgressing, false, "ApplicationSetRolloutComplete", "ApplicationSet Rollout has completed")}
	}
	return []api.SetCondition{condition(api.RolloutProgressing, true, "ApplicationSetModified", summary(p.rolloutWait().String(), 1))}
}

func healthOf(status *api.SetStatus) api.HealthStatus {
	if current := status.Condition(api.ResourcesUpToDate); current.Status == metav1.ConditionFalse {
		return api.HealthStatus{Status: api.Degraded, Message: current.Message}
	}
	for _, kind := range []api.SetConditionType{api.RolloutProgressing, api.WaitingForDeletion} {
		if busy := status.Condition(kind); busy.Status == metav1.ConditionTrue {
			return api.HealthStatus{Status: api.Progressing, Message: busy.Message}
		}
	}
	return api.HealthStatus{Status: api.Healthy}
}

func (p *pass) resources() (resources []api.ResourceStatus, count int64) {
	for _, it := range p.plan {
		if it.live == nil {
			continue
		}
		if count++; count > maxListed {
			continue
		}
		resource := api.ResourceStatus{
			Group: api.GroupVersion.Group, Version: api.GroupVersion.Version, Kind: api.ApplicationKind.Kind,
			Namespace: p.Set.Namespace, Name: it.name, Status: it.live.Sync, RequiresDeletionConfirmation: it.change == model.SetHeld,
		}
		if it.live.Health != "" {
			resource.Health = &api.HealthStatus{Status: it.live.Health}
		}
		resources = append(resources, resource)
	}
	return resources, count
}

func (p *pass) rolloutStatus(last []api.RolloutStatus) []api.RolloutStatus {
	before := map[string]api.RolloutStatus{}
	for _, entry := range last {
		before[entry.Application] = entry
	}
	var entries []api.RolloutStatus
	for _, it := range p.plan {
		if it.rollout == "" || len(entries) == maxListed {
			continue
		}
		entry := api.RolloutStatus{
			Application: it.name, Status: it.rollout, Step: strconv.Itoa(cmp.Or(it.step, -1)), Message: summary(it.note, 1),
			TargetRevisions:    []string{}, // Argo CD's schema refuses a null.
			LastTransitionTime: p.transition(before[it.name].Status == it.rollout, before[it.name].LastTransitionTime),
		}
		if it.live != nil {
			entry.TargetRevisions = append(entry.TargetRevisions, it.live.Revisions...)
		}
		entries = append(entries, entry)
	}
	return entries
}
