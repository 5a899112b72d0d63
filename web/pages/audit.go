package pages

import (
	"context"
	"strconv"
	"strings"

	"headway/store"
	"headway/views"
)

func auditPage(v *visit) (views.Page, error) {
	typed := func(name string) string { return strings.TrimSpace(v.form.Get(name)) }
	filter := store.AuditFilter{Actor: typed("actor"), Action: typed("action"), App: typed("app"), Before: int64(v.number("page", 0)), Limit: pageSize + 1}
	page := views.Audit{Actor: v.form.Get("actor"), Action: v.form.Get("action"), App: v.form.Get("app")}
	page.Entries = load(v, "audit", v.service.Apps.Changed(), shortLife, func(ctx context.Context) ([]views.AuditEntry, error) {
		stored, err := v.service.History.Audit(ctx, filter)
		entries := make([]views.AuditEntry, len(stored))
		for i, e := range stored {
			entries[i] = views.AuditEntry{
				ID: strconv.FormatInt(e.ID, 10), Time: e.Time, Actor: e.Actor, Address: e.Address, Action: e.Action, App: e.App, Detail: e.Detail, Error: e.Error,
			}
		}
		return entries, err
	})
	page.Entries.Value, page.Pager = older(v, page.Entries.Value, func(e views.AuditEntry) string { return e.ID })
	return views.Page{Title: "Audit", Body: views.AuditPage(page)}, nil
}
