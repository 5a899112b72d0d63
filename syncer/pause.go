package syncer

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/controller/application/autosync"
	"headway/syncer/internal/controller/application/operation"
	"headway/syncer/internal/diff"
	"headway/syncer/internal/kube/control"
	"headway/syncer/model"
)

// baselines are the two holds on auto-sync that last until the app's manifests change. Each is the text of an
// autosync.Baseline, and is empty when there is no such hold.
type baselines struct{ rollback, takeover string }

// baselinesOf reads the annotations. Where the status is still Argo CD's and says Synced, that is a takeover to be reviewed.
func baselinesOf(held *heldObject) baselines {
	b := baselines{held.Annotations[api.AnnotationRolledBack], held.Annotations[api.AnnotationTakeover]}
	if sync := &held.Status.Sync; held.foreignStatus && sync.Status == api.Synced && comparedTo(sync, &held.Spec) {
		b.takeover = autosync.NewBaseline(sync.AllRevisions(), held.Spec.AllSources(), "").String()
	}
	return b
}

// comparedTo reports whether a verdict is about this spec. Argo CD drops empty blocks from what it compares.
func comparedTo(sync *api.SyncStatus, spec *api.ApplicationSpec) bool {
	judged := api.ApplicationSpec{Source: sync.ComparedTo.Source, Sources: sync.ComparedTo.Sources}
	if len(judged.AllSources()) == 0 {
		return true
	}
	return sync.ComparedTo.Destination.Namespace == spec.Destination.Namespace &&
		slices.EqualFunc(judged.AllSources(), spec.AllSources(), api.Source.Equivalent)
}

// statusIsForeign reports whether the status was last written by something other than Headway.
// Whoever compares an app sets reconciledAt. Under a CRD that has the status as one field, its owner is its last writer.
func statusIsForeign(obj *api.Application) bool {
	if obj.Status.ResourceHealthSource != "" {
		return true
	}
	var ours, others bool
	for _, entry := range obj.ManagedFields {
		var owned struct {
			Status *struct {
				ReconciledAt *struct{} `json:"f:reconciledAt"`
			} `json:"f:status"`
		}
		if entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &owned) != nil || owned.Status == nil {
			continue
		}
		if owned.Status.ReconciledAt != nil {
			return entry.Manager != control.Manager
		}
		ours, others = ours || entry.Manager == control.Manager, others || entry.Manager != control.Manager
	}
	return others && !ours
}

// review is what a comparison made of the baselines that the Application had when it began.
type review struct{ was, now baselines }

// reviewBaselines runs in the comparison's job, as it may render an older revision.
func (a *app) reviewBaselines(ctx context.Context, obj *api.Application, found *assessment) review {
	was := found.review.was
	if was == (baselines{}) || found.foreign {
		return review{was, was}
	}
	now := autosync.NewBaseline(model.RevisionIDs(found.revisions), obj.Spec.AllSources(), found.rendered.Digest)
	check := func(text string) string {
		if text == "" {
			return ""
		}
		next, holds := autosync.ParseBaseline(text).Review(now, func(revisions []string) (string, error) {
			rendered, err := a.render(ctx, obj, found.place, operation.Target{Revisions: revisions}, false)
			if err != nil {
				return "", err
			}
			return rendered.Digest, nil
		})
		if !holds {
			return ""
		}
		return next.String()
	}
	next := baselines{rollback: check(was.rollback)}
	// With nothing in the cluster, as after a restore into a new one, a sync can harm nothing.
	anyLive := slices.ContainsFunc(found.items(), func(item diff.Item) bool { return item.Live != nil || item.Unreadable != nil })
	if found.result.Status != api.Synced && anyLive && a.engine.syncsItself(obj) {
		next.takeover = check(was.takeover)
	}
	return review{was, next}
}

// baselines returns the holds as they stand after the last comparison, which the Application may not show yet.
func (a *app) baselines(held *heldObject) baselines {
	b := baselinesOf(held)
	if found := a.current(held.Application, time.Time{}); found != nil && found.review.was == b {
		return found.review.now
	}
	return b
}

// rollbackBaseline is what a rollback leaves behind: the manifests that auto-sync would bring back.
func (a *app) rollbackBaseline(obj *api.Application) string {
	if found := a.assessment.Load(); found != nil && found.rendered != nil && found.judged != nil {
		return autosync.NewBaseline(model.RevisionIDs(found.revisions), found.judged.AllSources(), found.rendered.Digest).String()
	}
	return autosync.NewBaseline(obj.Status.Sync.AllRevisions(), obj.Spec.AllSources(), "").String()
}

// pause says why auto-sync is held until a person resumes it, if it is.
func (a *app) pause(obj *api.Application) string {
	by, paused := obj.Annotations[api.AnnotationPaused]
	switch b := a.baselines(a.held.Load()); {
	case paused:
		return "Auto-sync was paused by " + by + "."
	case b.rollback != "":
		return "Auto-sync is held after a rollback, until the app's manifests change or someone resumes it."
	case b.takeover == "":
		return ""
	}
	if difference := a.takeoverDifference(obj); difference != "" {
		return "Auto-sync is held: " + difference + ". Review the diff, and then sync or resume. A commit that changes the app also lifts the hold."
	}
	return "Auto-sync is held until Headway has compared this app, which it has taken over from Argo CD."
}

// takeoverDifference is empty unless Headway has found one.
func (a *app) takeoverDifference(obj *api.Application) string {
	found := a.current(obj, time.Time{})
	if found == nil || found.result.Status != api.OutOfSync || found.review.now.takeover == "" {
		return ""
	}
	const most = 3
	var names []string
	for _, item := range found.items() {
		if item.Status == api.OutOfSync {
			names = append(names, item.Ref.Short())
		}
	}
	text := "Argo CD showed this app as Synced, and Headway finds a difference"
	if len(names) > 0 {
		text += " in " + strings.Join(names[:min(len(names), most)], ", ")
	}
	if len(names) > most {
		text += fmt.Sprintf(" and %d more", len(names)-most)
	}
	for _, cause := range found.rendered.Helm3 {
		text += ". " + strings.TrimSuffix(cause, ".")
	}
	return text
}

func (a *app) takeoverTrouble(obj *api.Application, status *api.ApplicationStatus, _ *assessment) *model.Wait {
	at := slices.IndexFunc(status.Conditions, func(c api.Condition) bool { return c.Type == api.SyncHeldWarning })
	if at < 0 || a.baselines(a.held.Load()).takeover == "" {
		return nil
	}
	difference := a.takeoverDifference(obj)
	if difference == "" {
		return nil
	}
	return &model.Wait{
		Reason: "Auto-sync is held", Since: status.Conditions[at].LastTransitionTime.Time,
		Next: "Nothing is synced until someone accepts the difference, or a commit changes the app.",
		Cause: &model.Cause{Code: "Takeover", Summary: difference, Remedies: []model.Remedy{
			{Action: model.RemedySync, Text: "Review and sync"}, {Action: model.RemedyResume, Text: "Resume auto-sync"},
		}},
	}
}

// PauseAutoSync holds auto-sync without touching the spec, or lifts that and the hold of a rollback or a takeover.
func (e *Engine) PauseAutoSync(ctx context.Context, id, actor string, paused bool) error {
	return e.edit(ctx, id, func(_ *app, obj *api.Application) error {
		for _, key := range []string{api.AnnotationPaused, api.AnnotationRolledBack, api.AnnotationTakeover} {
			delete(obj.Annotations, key)
		}
		if paused {
			metav1.SetMetaDataAnnotation(&obj.ObjectMeta, api.AnnotationPaused, actor)
		}
		return nil
	})
}
