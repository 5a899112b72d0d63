package pages

import (
	"context"
	"encoding/csv"
	"net/http"
	"strconv"
	"strings"
	"time"

	"headway/store"
	"headway/views"
)

func auditPage(v *visit) (views.Page, error) {
	typed, search, invalid := searchOf(v)
	filter := store.AuditFilter{Result: store.Result(typed.Result), Search: search, Before: int64(v.number("page", 0)), Limit: pageSize + 1}
	_, query, _ := strings.Cut(v.here("page", ""), "?")
	page := views.Audit{Search: typed, Export: views.With("/audit/export?" + query)}
	page.Entries = load(v, "audit", v.service.History.Version(v.ctx), shortLife, func(ctx context.Context) ([]views.AuditEntry, error) {
		if invalid != nil {
			return nil, invalid
		}
		stored, err := v.service.History.Audit(ctx, filter)
		entries := make([]views.AuditEntry, len(stored))
		for i, e := range stored {
			entries[i] = views.AuditEntry{
				ID: strconv.FormatInt(e.ID, 10), Time: e.Time, Actor: e.Actor, Address: e.Address, Action: e.Action, App: e.App, Detail: e.Detail,
				Result: string(e.Result), Error: e.Error, Operation: views.When(e.Result != store.Started, e.Operation),
			}
		}
		return entries, err
	})
	page.Entries.Value, page.Pager = older(v, page.Entries.Value, func(e views.AuditEntry) string { return e.ID })
	return views.Page{Title: "Audit", Body: views.AuditPage(page)}, nil
}

// serveAuditExport writes every entry that fits the filters as CSV, newest first.
func (p *Pages) serveAuditExport(w http.ResponseWriter, r *http.Request) {
	v := p.visit(r)
	typed, search, err := searchOf(v)
	filter := store.AuditFilter{Result: store.Result(typed.Result), Search: search, Limit: 1000}
	var entries []store.AuditEntry
	if err == nil {
		entries, err = v.service.History.Audit(v.ctx, filter)
	}
	if err != nil {
		p.Refuse(w, r, err)
		return
	}
	w.Header().Set("Content-Type", "text/csv; charset=utf-8")
	w.Header().Set("Content-Disposition", `attachment; filename="audit.csv"`)
	w.Header().Set("Cache-Control", "no-store")
	rows, out := [][]string{{"time", "user", "address", "action", "app", "result", "detail", "error", "operation"}}, csv.NewWriter(w)
	for ; ; rows = nil {
		for _, e := range entries {
			rows, filter.Before = append(rows, asText(e.Time.Format(time.RFC3339), e.Actor, e.Address, e.Action, e.App, string(e.Result), e.Detail, e.Error, e.Operation)), e.ID
		}
		if out.WriteAll(rows) != nil || len(entries) < filter.Limit {
			return
		}
		if entries, err = v.service.History.Audit(v.ctx, filter); err != nil {
			panic(http.ErrAbortHandler) // A download that is cut short must not look whole.
		}
	}
}

// asText keeps a spreadsheet from taking a cell for a formula.
func asText(cells ...string) []string {
	for i, cell := range cells {
		if start := strings.TrimLeft(cell, " \t\r\n"); start != "" && strings.ContainsRune("=+-@＝＋－＠", []rune(start)[0]) {
			cells[i] = "'" + cell
		}
	}
	return cells
}
