package operation

import (
	"encoding/json"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/model"
)

// What Argo CD's schema has no field for is a note. In memory, notes are in an operation's info, under these names.
const (
	infoPrefix     = "headway/"
	infoID         = infoPrefix + "id"
	infoKind       = infoPrefix + "kind"
	infoRecreate   = infoPrefix + "recreate"
	infoRegenerate = infoPrefix + "regenerate"
	infoAnyway     = infoPrefix + "anyway"
	infoConfirmed  = infoPrefix + "confirmed"
	infoNamespace  = infoPrefix + "namespace-metadata"
	infoLastReal   = infoPrefix + "last-real"
	infoHolds      = infoPrefix + "holds"
	infoEditor     = infoPrefix + "editor"
	infoProgress   = infoPrefix + "progress"
)

// InfoReason names the info that says why a rollback was started automatically. It is no note, so clients print it.
const InfoReason = "Reason"

// automatedRetries is the retry limit of an automatic sync whose app sets none.
const automatedRetries = 5

// NewSync turns a request into an operation with this ID, which must be new. An automated one that
// selects resources is a self-heal.
func NewSync(app *api.Application, req model.SyncRequest, automated bool, id string) (api.Operation, error) {
	op := api.Operation{
		Sync:        req.Sync.DeepCopy(),
		InitiatedBy: api.Initiator{Username: req.Actor, Automated: automated},
		Info:        slices.DeleteFunc(slices.Clone(req.Info), isNote),
	}
	policy := app.Spec.Policy()
	if op.Sync.SyncOptions == nil {
		op.Sync.SyncOptions = slices.Clone(policy.SyncOptions)
	}
	switch {
	case req.Retry != nil:
		op.Retry = *req.Retry.DeepCopy()
	case policy.Retry != nil:
		op.Retry = *policy.Retry.DeepCopy()
	case automated:
		op.Retry.Limit = automatedRetries
	}
	if req.Rollback != nil {
		if err := rollBack(&op, app, *req.Rollback); err != nil {
			return api.Operation{}, err
		}
	}
	if _, err := RetryDelay(op.Retry, 1); err != nil && !automated {
		return api.Operation{}, model.Errorf(model.Invalid, "%w", err)
	}
	op.SetInfo(infoID, id)
	carryOver(&op, app.Status.OperationState)
	op.SetInfo(infoRecreate, joinRefs(req.Recreate))
	op.SetInfo(infoRegenerate, joinRefs(req.Regenerate))
	if req.Anyway {
		op.SetInfo(infoAnyway, "true")
	}
	return op, nil
}

func rollBack(op *api.Operation, app *api.Application, id int64) error {
	at := slices.IndexFunc(app.Status.History, func(entry api.HistoryEntry) bool { return entry.ID == id })
	if at < 0 {
		return model.Errorf(model.NotFound, "the history of %s has no entry %d", app.Name, id)
	}
	entry := app.Status.History[at].DeepCopy()
	if len(entry.AllSources()) == 0 {
		return model.Errorf(model.Invalid, "history entry %d of %s names no source, so it cannot be rendered again", id, app.Name)
	}
	op.Sync = &api.SyncOperation{
		Revision: entry.Revision, Revisions: entry.Revisions, Source: entry.Source, Sources: entry.Sources,
		Prune: op.Sync.Prune, DryRun: op.Sync.DryRun, SyncOptions: op.Sync.SyncOptions,
		SyncStrategy: &api.SyncStrategy{Apply: &api.SyncForce{Force: forced(op.Sync)}},
	}
	op.Retry = api.Retry{}
	op.SetInfo(infoKind, string(model.KindRollback))
	return nil
}

// Begin returns the first state of an operation. One that was written by hand, or copied
// from the app's last state, gets newID.
func Begin(app *api.Application, op api.Operation, now time.Time, newID string) api.OperationState {
	last := app.Status.OperationState
	if id := op.InfoValue(infoID); !validID(id) || op.InfoValue(infoProgress) != "" || (last != nil && id == ID(app, last)) {
		op.SetInfo(infoID, newID)
	}
	op.SetInfo(infoProgress, "")
	op.SetInfo(infoEditor, "")
	if last != nil {
		carryOver(&op, last)
	}
	return api.OperationState{Operation: op, Phase: api.Running, StartedAt: metav1.NewTime(now)}
}

// RequestID returns the ID that NewSync gave to op.
func RequestID(op *api.Operation) string { return op.InfoValue(infoID) }

// IsRollback reports whether op goes back to an entry of the history.
func IsRollback(op *api.Operation) bool { return KindOf(op) == model.KindRollback }

// IsAutoRollback reports whether op is a rollback that no person asked for.
func IsAutoRollback(op *api.Operation) bool { return IsRollback(op) && op.InitiatedBy.Automated }

// NoteHold marks a rollback that has put the hold on auto-sync, and did not find it there.
func NoteHold(op *api.Operation) { op.SetInfo(infoHolds, "true") }

// HoldsInVain reports whether state is the end of such a rollback, which has changed nothing.
func HoldsInVain(state *api.OperationState) bool {
	changed := func(r api.ResourceResult) bool { return r.Status == api.ResultSynced || r.Status == api.ResultPruned }
	return state.Operation.InfoValue(infoHolds) != "" && state.Phase.Ended() && state.Phase != api.Succeeded &&
		(state.SyncResult == nil || !slices.ContainsFunc(state.SyncResult.Resources, changed))
}

// IsDeletion reports whether op is the app's deletion, and no sync.
func IsDeletion(op *api.Operation) bool { return KindOf(op).Deletes() }

// Anyway reports whether a person chose to sync without preflight, and without waiting for other apps.
func Anyway(op *api.Operation) bool { return op.InfoValue(infoAnyway) == "true" }

// ToRecreate returns the objects that the sync is to delete and create again.
func ToRecreate(op *api.Operation) []model.Ref { return refsIn(op, infoRecreate) }

// ToRegenerate returns the objects whose generated values the sync is to regenerate.
func ToRegenerate(op *api.Operation) []model.Ref { return refsIn(op, infoRegenerate) }

// Confirmed is what a person was shown of a sync, as two digests: of what it deploys, and of what it prunes.
type Confirmed struct{ Content, Prunes string }

// ConfirmedOf returns false for a sync that is bound to no preview.
func ConfirmedOf(op *api.Operation) (Confirmed, bool) {
	content, prunes, ok := strings.Cut(op.InfoValue(infoConfirmed), " ")
	return Confirmed{content, prunes}, ok
}

// Bind has op name the sources and revisions that were shown, and fail if they come to render otherwise.
func Bind(op *api.Operation, shown *api.SyncResult, confirmed Confirmed) {
	op.Sync.Source, op.Sync.Sources, op.Sync.Revision, op.Sync.Revisions = shown.Source, shown.Sources, shown.Revision, shown.Revisions
	op.Retry.Refresh = false
	op.SetInfo(infoConfirmed, confirmed.Content+" "+confirmed.Prunes)
}

// Requested returns the result of a sync before any revision has been resolved.
func Requested(app *api.Application, sync api.SyncOperation) *api.SyncResult {
	result := &api.SyncResult{Source: sync.Source, Sources: sync.Sources, Revision: sync.Revision, Revisions: sync.Revisions}
	if spec := app.Spec.DeepCopy(); len(result.AllSources()) == 0 && spec.MultiSource() {
		result.Sources = spec.Sources
	} else if len(result.AllSources()) == 0 {
		result.Source = spec.Source
	}
	return result
}

// Confirmation returns a person's latest confirmation, if it was given since the operation, or the app's deletion, began.
func Confirmation(app *api.Application, started time.Time) string {
	since := started.Truncate(time.Second)
	if app.DeletionTimestamp != nil && app.DeletionTimestamp.Time.Before(since) {
		since = app.DeletionTimestamp.Time
	}
	value := app.Annotations[api.AnnotationDeletionApproved]
	if at, err := time.Parse(time.RFC3339, value); err != nil || at.Before(since) {
		return ""
	}
	return value
}

// WaitsForDependencies reports whether op is a sync that waits for the apps that its own depends on.
func WaitsForDependencies(op *api.Operation) bool {
	return op.Sync != nil && !op.Sync.DryRun && !Anyway(op) && !IsRollback(op)
}

// KindOf tells what op sets out to do.
func KindOf(op *api.Operation) model.OperationKind {
	switch kind := model.OperationKind(op.InfoValue(infoKind)); {
	case kind == model.KindRollback, kind.Deletes() && op.Sync == nil:
		return kind
	case op.InitiatedBy.Automated && op.Sync != nil && len(op.Sync.Resources) > 0:
		return model.KindSelfHeal
	default:
		return model.KindSync
	}
}

func joinRefs(refs []model.Ref) string {
	var keys []string
	for _, ref := range refs {
		keys = append(keys, ref.Key())
	}
	return strings.Join(keys, ",")
}

// refsIn reads what joinRefs wrote to an operation's info.
func refsIn(op *api.Operation, info string) []model.Ref {
	var refs []model.Ref
	for key := range strings.SplitSeq(op.InfoValue(info), ",") {
		if ref, err := model.ParseRef(key); err == nil {
			refs = append(refs, ref)
		}
	}
	return refs
}

// encode is for structs that always have a JSON form.
func encode[T Deletion | Progress | storedNotes | api.OperationState | api.NamespaceMetadata](value T) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(err)
	}
	return string(data)
}
