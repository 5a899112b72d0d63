package pages

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"golang.org/x/sync/errgroup"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/auth"
)

// ticked are the apps of a bulk action.
func (v *visit) ticked() ([]string, error) {
	ids := slices.Compact(slices.Sorted(slices.Values(v.form["app"])))
	if len(ids) == 0 || len(ids) > pageSize {
		return nil, model.Errorf(model.Invalid, "select from 1 to %d apps", pageSize)
	}
	return ids, nil
}

func (v *visit) reviewBulkSync() (outcome, error) {
	ids, err := v.ticked()
	if err != nil {
		return outcome{}, err
	}
	ask := views.Confirmation{Text: "Each is synced to its latest revision, with its own options. Nothing is pruned."}
	for _, id := range ids {
		app, err := v.who.App(auth.Get, id)
		if err != nil {
			return outcome{}, err
		}
		if why := v.whyNoSync(auth.Sync, app); why != "" {
			ask.Items = append(ask.Items, id+" is left out. "+why)
			continue
		}
		ask.Items = append(ask.Items, id+": "+outlook(app))
		ask.Hidden = append(ask.Hidden, views.Option{Label: "app", Value: id})
	}
	ask.Dialog = views.Dialog{Title: "Sync " + views.Count(len(ask.Hidden), "app"), Submit: "Sync", Post: "/bulk/sync", Blocked: len(ask.Hidden) == 0}
	return outcome{dialog: views.Confirm(ask)}, nil
}

// outlook says in a few words what a sync that does not prune has to do.
func outlook(app *model.App) string {
	changes := count(app.Object.Status.Resources, func(r api.ResourceStatus) bool { return r.Status == api.OutOfSync && !r.RequiresPruning })
	switch {
	case !app.StaleSince.IsZero() || app.Object.Status.Sync.Status == api.SyncUnknown:
		return "cannot be compared now"
	case changes == 0:
		return "nothing to change, though any hooks run"
	}
	return views.Count(changes, "object") + " to change"
}

func (v *visit) bulkSync() (outcome, error) {
	return v.eachTicked("Syncing", func(ctx context.Context, id string) error {
		_, err := v.engine.Sync(ctx, id, model.SyncRequest{})
		return err
	})
}

func (v *visit) bulkRefresh() (outcome, error) {
	return v.eachTicked("Compared", v.compareNow)
}

// eachTicked carries on past an app that fails, and then names each that did.
func (v *visit) eachTicked(verb string, do func(ctx context.Context, id string) error) (outcome, error) {
	ids, err := v.ticked()
	if err != nil {
		return outcome{}, err
	}
	ctx, cancel := context.WithTimeout(v.ctx, refreshTimeout)
	defer cancel()
	errs := make([]error, len(ids))
	var group errgroup.Group
	for i, id := range ids {
		group.Go(func() error {
			errs[i] = do(ctx, id)
			return errs[i]
		})
	}
	first := group.Wait()
	var failures []string
	for i, err := range errs {
		if err != nil {
			failures = append(failures, fmt.Sprintf("%s: %v", ids[i], err))
		}
	}
	said := verb + " " + views.Count(len(ids)-len(failures), "app")
	if first != nil {
		return outcome{}, model.Errorf(model.CodeOf(first), "%s, but not these:\n%s", said, strings.Join(failures, "\n"))
	}
	return outcome{said: said + "."}, nil
}
