package pages

import (
	"html"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/syncer/model"
)

func TestEveryRemedyHasAButton(t *testing.T) {
	job := model.Ref{Group: "batch", Kind: "Job", Namespace: "shop", Name: "migrate"}
	const key = "batch/Job/shop/migrate"
	for _, c := range []struct {
		action model.RemedyAction
		ref    model.Ref
		want   string
	}{
		{model.RemedySync, model.Ref{}, `href="/base/apps/shop/sync"`},
		{model.RemedySyncAnyway, model.Ref{}, `href="/base/apps/shop/sync?anyway=true"`},
		{model.RemedyRecreate, job, `href="/base/apps/shop/sync?recreate=` + key + `"`},
		{model.RemedyRollback, model.Ref{}, `href="/base/apps/shop/sync?rollback=3"`},
		{model.RemedyTerminate, model.Ref{}, `hx-post="/base/apps/shop/terminate?operation=op-shop"`},
		{model.RemedyRefresh, model.Ref{}, `hx-post="/base/apps/shop/refresh"`},
		{model.RemedyResume, model.Ref{}, `hx-post="/base/apps/shop/pause"`},
		{model.RemedyConfirm, model.Ref{}, `href="/base/apps/shop/confirm"`},
		{model.RemedyDeleteResource, job, `href="/base/apps/shop/delete?mode=cascade&node=` + key + `"`},
		{model.RemedyResumeDelete, model.Ref{}, `href="/base/apps/shop/delete?mode=cascade"`},
		{model.RemedyKeepResources, model.Ref{}, `href="/base/apps/shop/delete?mode=keep"`},
		{model.RemedyForceDelete, model.Ref{}, `href="/base/apps/shop/delete?mode=finalizers"`},
		{model.RemedyLogs, job, `href="/base/apps/shop?node=` + key + `&pane=logs"`},
	} {
		app := stuckApp("shop", "default", model.Cause{Remedies: []model.Remedy{{Action: c.action, Ref: c.ref, Text: "Way out"}}})
		app.Object.Status.History = []api.HistoryEntry{{ID: 3, Revision: "good"}, {ID: 4, Revision: app.Revisions[0].ID}}
		_, page := newSite(t, app).get("/apps/shop")
		_, remedies, _ := strings.Cut(html.UnescapeString(page), `id="remedies"`)
		remedies, _, _ = strings.Cut(remedies, "</section>")
		holds(t, string(c.action), remedies, c.want, "Way out")
	}
}

func TestRemedyGoesToTheAppThatHasTheObject(t *testing.T) {
	pod := model.Ref{Kind: "Pod", Namespace: "db", Name: "db-0"}
	s := newSite(t, healthyApp("child", "data"), stuckApp("parent", "shop", model.Cause{
		Chain:    []model.Link{{Ref: model.Ref{Kind: "Application", Name: "child"}, App: "child"}, {Ref: pod, App: "child"}},
		Remedies: []model.Remedy{{Action: model.RemedyLogs, Ref: pod, Text: "Read the log"}},
	}))
	s.shows(t, "/apps/parent", `/base/apps/child?node=/Pod/db/db-0&amp;pane=logs`)
	s.grant("applications, get, shop/*")
	s.shows(t, "/apps/parent", "!pane=logs")
}
