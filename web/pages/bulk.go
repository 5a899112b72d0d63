package pages

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"

	"headway/syncer/model"
	"headway/views"
)

// selectedApps are the apps of a bulk action.
func selectedApps(v *visit) ([]string, error) {
	ids := slices.Compact(slices.Sorted(slices.Values(v.form["app"])))
	if len(ids) == 0 || len(ids) > pageSize {
		return nil, model.Errorf(model.Invalid, "select from 1 to %d apps", pageSize)
	}
	return ids, nil
}

func reviewBulkSync(v *visit) (outcome, error) {
	ids, err := selectedApps(v)
	if err != nil {
		return outcome{}, err
	}
	ask, err := bulkPreview(v, ids)
	return outcome{dialog: views.Confirm(ask)}, err
}

// bulkPreview sums up the plan of each app. The form carries the digest of each.
func bulkPreview(v *visit, ids []string) (views.Confirmation, error) {
	ask := views.Confirmation{Text: "Each is synced as shown here, with its own options. Nothing is pruned."}
	refusals, plans := make([]string, len(ids)), make([]*model.Preview, len(ids))
	for i, id := range ids {
		app, err := v.service.Apps.Get(v.ctx, id)
		if err != nil {
			return ask, err
		}
		refusals[i] = v.whyNoSync(app)
	}
	errs := forEach(v, ids, func(ctx context.Context, i int) (err error) {
		if refusals[i] == "" {
			plans[i], err = v.service.Operations.PreviewSync(ctx, ids[i], model.SyncRequest{})
		}
		return err
	})
	included := 0
	for i, id := range ids {
		if errs[i] != nil {
			refusals[i] = sentence(errs[i].Error())
		}
		if refusals[i] != "" {
			ask.Items = append(ask.Items, id+" is left out. "+refusals[i])
			continue
		}
		included++
		ask.Items = append(ask.Items, id+": "+outlook(plans[i]))
		ask.Hidden = append(ask.Hidden, views.Option{Label: "app", Value: id}, views.Option{Label: "digest-" + id, Value: plans[i].Digest})
	}
	ask.Dialog = views.Dialog{Title: "Sync " + views.Count(included, "app"), Submit: "Sync", Post: "/bulk/sync", Blocked: included == 0}
	return ask, nil
}

// outlook says in a few words what a sync that does not prune has to do.
func outlook(plan *model.Preview) string {
	hooks := count(plan.Steps, func(step model.Step) bool { return step.Action == model.ActionHook })
	idle := count(plan.Steps, func(step model.Step) bool {
		return step.Action == model.ActionUnchanged || step.Action == model.ActionKeep
	})
	text := "nothing to change"
	if changes := len(plan.Steps) - hooks - idle; changes > 0 {
		text = views.Count(changes, "object") + " to change"
	}
	text += views.When(hooks > 0, ", "+views.Count(hooks, "hook")+" to run")
	return strings.Join(append([]string{text + "."}, plan.Warnings...), " ")
}

// bulkSync asks again about the apps whose plans have changed.
func bulkSync(v *visit) (outcome, error) {
	ids, err := selectedApps(v)
	if err != nil {
		return outcome{}, err
	}
	errs := forEach(v, ids, func(ctx context.Context, i int) error {
		_, err := v.service.Operations.Sync(ctx, ids[i], model.SyncRequest{Digest: v.form.Get("digest-" + ids[i])})
		return err
	})
	var changed []string
	for i, err := range errs {
		if model.CodeOf(err) == model.Conflict {
			changed = append(changed, ids[i])
		}
	}
	result, failure := report("Syncing", ids, errs)
	if len(changed) == 0 {
		return result, failure
	}
	again, err := bulkPreview(v, changed)
	again.Failure = sentence(failure.Error())
	return outcome{dialog: views.Confirm(again)}, err
}

func bulkRefresh(v *visit) (outcome, error) {
	ids, err := selectedApps(v)
	if err != nil {
		return outcome{}, err
	}
	return report("Compared", ids, forEach(v, ids, func(ctx context.Context, i int) error { return compareNow(v, ctx, ids[i]) }))
}

// forEach works on the apps side by side, and carries on past one that fails.
func forEach(v *visit, ids []string, do func(ctx context.Context, i int) error) []error {
	ctx, cancel := context.WithTimeout(v.ctx, refreshTimeout)
	defer cancel()
	errs := make([]error, len(ids))
	var group sync.WaitGroup
	for i := range ids {
		group.Go(func() { errs[i] = do(ctx, i) })
	}
	group.Wait()
	return errs
}

// report names each app that failed.
func report(verb string, ids []string, errs []error) (outcome, error) {
	var failures []string
	for i, err := range errs {
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s: %v", ids[i], err))
		}
	}
	said := verb + " " + views.Count(len(ids)-len(failures), "app")
	if first := slices.IndexFunc(errs, func(err error) bool { return err != nil }); first >= 0 {
		return outcome{}, model.Errorf(model.CodeOf(errs[first]), "%s, but not these:\n%s", said, strings.Join(failures, "\n"))
	}
	return outcome{said: said + "."}, nil
}
