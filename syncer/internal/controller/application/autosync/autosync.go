// Package autosync decides whether an app syncs by itself now, later or not at all.
// It does no I/O and reads no clock.
package autosync

import (
	"cmp"
	"fmt"
	"reflect"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/syncer/backoff"
)

const (
	firstHealPause = 2 * time.Second
	maxHealPause   = 5 * time.Minute
	// healsForgotten is how long after a heal the next drift counts as a new matter.
	healsForgotten = maxHealPause + 30*time.Second
)

// Facts are what a decision rests on. No operation is running, and the comparison is newer than the last one.
type Facts struct {
	Spec      *api.ApplicationSpec
	Status    api.SyncCode
	Resources []api.ResourceStatus
	Revisions []string
	// Last is the last operation that was no dry run. It may be nil.
	Last *api.OperationState
	// Rerendered marks manifests that changed with no new revision, as when the cluster gains an API.
	Rerendered bool
	// Untouched marks a new revision that changed none of the app's manifest-generate-paths.
	Untouched bool
	// Unfinished marks manifests that have changed since Last, an automatic sync, was left unfinished.
	// They are synced even if the cluster already matches, as its waits and hooks are still owed.
	Unfinished bool
	// Curable marks a Last that changed nothing, or failed for a reason outside the manifests.
	Curable bool
	Now     time.Time
}

// Decision is what to do. The zero value is nothing.
type Decision struct {
	// Sync is the operation to start.
	Sync *api.SyncOperation
	// CheckFirst asks for a dry run, with back-off, and for the sync only once that passes.
	CheckFirst bool
	// NotBefore is when to start.
	NotBefore time.Time
	// Refusal says why auto-sync leaves an OutOfSync app alone, where a person should know.
	Refusal string
}

// Decide applies the rules of auto-sync and selfHeal.
func Decide(f Facts) Decision {
	auto := f.Spec.AutoSync()
	if auto != nil && f.Status == api.Synced && f.Unfinished {
		return Decision{Sync: f.wholeSync(auto.Prune)}
	}
	if auto == nil || f.Status != api.OutOfSync {
		return Decision{}
	}
	differing := differing(f.Resources, auto.Prune)
	if len(differing) == 0 && slices.ContainsFunc(f.Resources, func(r api.ResourceStatus) bool { return r.Status == api.OutOfSync }) && !f.namespaceChanged() {
		return Decision{} // Only prunes are pending, and pruning is off.
	}
	if auto.Prune && !auto.AllowEmpty && prunesAll(f.Resources) {
		return Decision{Refusal: "Skipping sync attempt: auto-sync will wipe out all resources, as it would prune every object of this app. If that is meant, sync by hand with prune, or set allowEmpty."}
	}
	sync := f.wholeSync(auto.Prune)
	switch {
	case !f.attempted() || f.namespaceChanged():
		return Decision{Sync: sync}
	case f.Last.Phase != api.Succeeded:
		return f.afterFailure(sync)
	case auto.SelfHeal:
		sync.Resources = differing
		return f.heal(sync)
	}
	return Decision{}
}

// Outdated reports whether an operation is for other revisions or sources than the app wants now.
func Outdated(state *api.OperationState, spec *api.ApplicationSpec, revisions []string) bool {
	var synced []string
	var sources []api.Source
	if sync := state.Operation.Sync; sync != nil {
		synced, sources = sync.AllRevisions(), sync.AllSources()
	}
	if result := state.SyncResult; result != nil && len(result.AllRevisions()) > 0 {
		synced, sources = result.AllRevisions(), result.AllSources()
	}
	return !slices.Equal(synced, revisions) || (sources != nil && !reflect.DeepEqual(sources, spec.AllSources()))
}

func (f Facts) attempted() bool {
	if f.Last == nil || f.Last.Operation.Sync == nil || f.Rerendered {
		return false
	}
	return f.Untouched || !Outdated(f.Last, f.Spec, f.Revisions)
}

// namespaceChanged reports an edit of managedNamespaceMetadata, which is a change of the spec and not drift.
func (f Facts) namespaceChanged() bool {
	policy := f.Spec.Policy()
	if f.Last == nil || f.Last.Phase != api.Succeeded || f.Last.SyncResult == nil || !policy.SyncOptions.Has("CreateNamespace=true") {
		return false
	}
	return policy.ManagedNamespaceMetadata != nil && !reflect.DeepEqual(policy.ManagedNamespaceMetadata, f.Last.SyncResult.ManagedNamespaceMetadata)
}

// wholeSync pins what was compared, so that a commit that arrives meanwhile gets an operation of its own.
func (f Facts) wholeSync(prune bool) *api.SyncOperation {
	sync := &api.SyncOperation{Prune: prune}
	if f.Spec.MultiSource() {
		sync.Sources, sync.Revisions = f.Spec.Sources, f.Revisions
	} else if len(f.Revisions) == 1 {
		sync.Source, sync.Revision = f.Spec.Source, f.Revisions[0]
	}
	return sync
}

func (f Facts) afterFailure(sync *api.SyncOperation) Decision {
	if !f.Curable {
		return Decision{Refusal: failedAttempt(f.Last, "Auto-sync does not try this revision again.")}
	}
	// A heal that failed is tried again as a heal, which runs no hooks.
	if last := f.Last.Operation.Sync; last.AutoHealAttemptsCount > 0 {
		sync.Resources, sync.AutoHealAttemptsCount = differing(f.Resources, sync.Prune), last.AutoHealAttemptsCount
	}
	return Decision{Sync: sync, CheckFirst: true, Refusal: failedAttempt(f.Last, "Auto-sync keeps checking, and syncs when the check passes.")}
}

// heal goes at once the first time, and then 2, 6, 18 seconds and so on after the last heal.
func (f Facts) heal(sync *api.SyncOperation) Decision {
	heals, ended := f.Last.Operation.Sync.AutoHealAttemptsCount, f.Last.FinishedAt
	if heals <= 0 || ended == nil || f.Now.Sub(ended.Time) > healsForgotten {
		sync.AutoHealAttemptsCount = 1
		return Decision{Sync: sync}
	}
	sync.AutoHealAttemptsCount = heals + 1
	return Decision{Sync: sync, NotBefore: ended.Add(backoff.Policy{First: firstHealPause, Limit: maxHealPause, Factor: 3}.After(int(heals)))}
}

func differing(resources []api.ResourceStatus, prune bool) []api.SyncResource {
	var picked []api.SyncResource
	for _, r := range resources {
		if r.Status == api.OutOfSync && (prune || !r.RequiresPruning) {
			picked = append(picked, api.SyncResource{Group: r.Group, Kind: r.Kind, Namespace: r.Namespace, Name: r.Name})
		}
	}
	return picked
}

func prunesAll(resources []api.ResourceStatus) bool {
	kept := func(r api.ResourceStatus) bool { return !r.RequiresPruning && !r.Hook }
	pruned := func(r api.ResourceStatus) bool { return r.RequiresPruning }
	return !slices.ContainsFunc(resources, kept) && slices.ContainsFunc(resources, pruned)
}

// LastDeployed stands in for a state that a dry run has overwritten.
func LastDeployed(obj *api.Application) *api.OperationState {
	if len(obj.Status.History) == 0 {
		return nil
	}
	entry := obj.Status.History[len(obj.Status.History)-1]
	return &api.OperationState{
		Operation: api.Operation{Sync: &api.SyncOperation{}}, Phase: api.Succeeded, FinishedAt: &entry.DeployedAt,
		SyncResult: &api.SyncResult{
			Revision: entry.Revision, Revisions: entry.Revisions, Source: entry.Source, Sources: entry.Sources,
			ManagedNamespaceMetadata: obj.Spec.Policy().ManagedNamespaceMetadata,
		},
	}
}

func failedAttempt(last *api.OperationState, next string) string {
	return fmt.Sprintf("Failed last sync attempt to %v: %s %s", cmp.Or(last.SyncResult, &api.SyncResult{}).AllRevisions(), last.Message, next)
}
