package pages

import (
	"context"
	"slices"
	"strconv"

	"headway/syncer/model"
	"headway/views"
	"headway/web/service"
)

// deployKind is the history's filter for what the statistics count.
const deployKind = "deploy"

const mostRanked = 20

func deploysPage(v *visit) (views.Page, error) {
	days, project, app := v.number("days", 0), v.form.Get("project"), v.form.Get("app")
	if !slices.Contains([]int{7, 30, 90}, days) {
		days = 30
	}
	visible := v.service.Apps.Visible(v.ctx)
	page := views.Deploys{
		Days: strconv.Itoa(days), Project: project, Narrowed: views.When(app != "", &views.Tab{Label: app, Path: v.here("app", "")}),
		Projects: options("All projects", visible, func(app *model.App) string { return app.Object.Spec.ProjectName() }),
	}
	page.Figures = load(v, "deploys", nil, longLife/4, func(ctx context.Context) (views.DeployFigures, error) {
		found, err := v.service.History.Deploys(ctx, days, project, app)
		if err != nil {
			return views.DeployFigures{}, err
		}
		all := views.With("/history", "kind", deployKind, "project", project, "of", app, "from", found.Days[0].Name)
		rows := func(tallies []*service.Tally, operations, narrowed func(name string) string) (list []views.DeployRow) {
			for _, t := range tallies {
				list = append(list, deployRow(t, operations(t.Name), narrowed(t.Name)))
			}
			return list
		}
		by := func(path, name string) func(string) string {
			return func(value string) string { return views.With(path, name, value) }
		}
		none := func(string) string { return "" }
		return views.DeployFigures{
			All: deployRow(&found.All, all, ""), Unrecovered: found.Unrecovered,
			Days:     rows(found.Days, func(day string) string { return views.With(all, "from", day, "to", day) }, none),
			Projects: rows(found.Projects[:min(len(found.Projects), mostRanked)], by(all, "project"), by(v.view, "project")),
			Apps:     rows(found.Apps[:min(len(found.Apps), mostRanked)], by(all, "of"), by(v.view, "app")),
			Causes:   rows(found.Causes[:min(len(found.Causes), mostRanked)], by(views.With(all, "result", "failed"), "cause"), none),
		}, nil
	})
	return views.Page{Title: "Deploys", Body: views.DeploysPage(page)}, nil
}

func deployRow(t *service.Tally, operations, narrowed string) views.DeployRow {
	row := views.DeployRow{Name: t.Name, Total: t.Total(), Failed: t.Failed, Operations: operations, Narrowed: narrowed}
	if d, ok := t.Duration(); ok {
		row.Duration = &d
	}
	if d, ok := t.Recovery(); ok {
		row.Recovery = &d
	}
	return row
}
