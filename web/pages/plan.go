package pages

import (
	"net/http"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/views"
	"headway/web/service"
)

func planQuery(v *visit) service.PlanQuery {
	return service.PlanQuery{Repo: v.field("repo"), Revision: v.field("revision"), Base: v.field("base")}
}

// planPage has the browser ask for the result apart, as a plan can take long and is not to be made again at each push.
func planPage(v *visit) (views.Page, error) {
	q := planQuery(v)
	form := views.PlanForm{Repo: api.Redact(q.Repo), Revision: q.Revision, Base: q.Base}
	for _, app := range v.service.Apps.Visible(v.ctx) {
		for _, source := range app.Object.Spec.AllSources() {
			if source.Chart == "" && !strings.HasPrefix(source.RepoURL, "oci://") {
				form.Repositories = append(form.Repositories, source.RepoURL)
			}
		}
	}
	slices.Sort(form.Repositories)
	if form.Repositories = slices.Compact(form.Repositories); q.Repo != "" && q.Revision != "" {
		form.Result = views.With("/plan/result", "repo", form.Repo, "revision", q.Revision, "base", q.Base)
	}
	return views.Page{Title: "Plan", Body: views.PlanPage(form)}, nil
}

func (p *Pages) servePlan(w http.ResponseWriter, r *http.Request) {
	v := p.visit(r)
	if !isPartial(r) {
		v.redirect("/plan?"+r.URL.RawQuery)(w, r)
		return
	}
	plan, err := v.service.Plans.Make(v.ctx, planQuery(v))
	if err != nil {
		v.write(w, http.StatusOK, v.bareFrame(), views.Partial("plan-result", views.Notice(views.Bad, "No plan could be made. "+model.Sentence(api.RedactText(err.Error())))))
		return
	}
	v.write(w, http.StatusOK, v.bareFrame(), views.Partial("plan-result", views.MergePlan(plan, v.sees)))
}
