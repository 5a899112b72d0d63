package pages

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"sync"

	"headway/syncer/model"
	"headway/views"
	"headway/web/service"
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
		// A refusal for want of the permission is the service's to give, and to record.
		refusals[i] = views.When(v.whyNot(service.Sync.Permission, app) == "", v.whyNoSync(app))
	}
	errs := forEach(v, ids, func(ctx context.Context, i int) (err error) {
		if refusals[i] == "" {
			plans[i], err = v.service.Operations.Propose(ctx, ids[i], model.SyncRequest{})
		}
		return err
	})
	included := 0
	for i, id := range ids {
		if errs[i] != nil {
			refusals[i] = model.Sentence(errs[i].Error())
		}
		if refusals[i] != "" {
			ask.Items = append(ask.Items, id+" is left out. "+refusals[i])
			continue
		}
		included++
		ask.Items = append(ask.Items, id+": "+outlook(plans[i]))
		ask.Hidden = append(ask.Hidden, views.Option{Label: "app", Value: id},
			views.Option{Label: "digest-" + id, Value: plans[i].Digest}, views.Option{Label: "after-" + id, Value: plans[i].LastOperation})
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

// bulkSync leads to the live result of each sync. It says which did not start, and asks again about those whose plans have changed.
func bulkSync(v *visit) (outcome, error) {
	ids, err := selectedApps(v)
	if err != nil {
		return outcome{}, err
	}
	operations := make([]string, len(ids))
	errs := forEach(v, ids, func(ctx context.Context, i int) (err error) {
		req := model.SyncRequest{Digest: v.form.Get("digest-" + ids[i]), LastOperation: new(v.form.Get("after-" + ids[i]))}
		operations[i], err = v.service.Operations.Sync(ctx, ids[i], req)
		return err
	})
	started := slices.Concat(v.form["started"], slices.DeleteFunc(operations, func(id string) bool { return id == "" }))
	results := "/history?" + url.Values{"operation": started}.Encode()
	var changed []string
	for i, err := range errs {
		if model.CodeOf(err) == model.Conflict && !errors.Is(err, model.ErrOvertaken) {
			changed = append(changed, ids[i])
		}
	}
	_, failure := report("Started the sync of", ids, errs)
	if failure == nil || len(started)+len(changed) == 0 {
		return outcome{next: results}, failure
	}
	again, err := bulkPreview(v, changed)
	again.Failure, again.Ways = model.Sentence(failure.Error()), views.When(len(started) > 0, []views.Action{{Label: "Follow those that started", Link: results}})
	for _, id := range started {
		again.Hidden = append(again.Hidden, views.Option{Label: "started", Value: id})
	}
	if len(changed) == 0 {
		again.Title, again.Text = "Not all syncs started", ""
	}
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
