package e2e

import (
	"net/http"
	"net/url"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
)

func TestASetShowsNothingOfAnAppThatTheViewerIsDenied(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Accounts(t, `
p, viewer, applicationsets, *, */*, allow
p, viewer, applications, *, */*, allow
p, viewer, applications, *, */*-payroll, deny`, nil, "viewer")})
	const template = `
strategy: {type: RollingSync, rollingSync: {steps: [{matchExpressions: [{key: step, operator: In, values: [one]}]}, {matchExpressions: [{key: step, operator: In, values: [two]}]}]}}
template:
  metadata: {name: "NAME-{{app}}", labels: {step: "{{step}}"}}
  spec:
    project: default
    source: {repoURL: REPO, path: "{{path}}", targetRevision: main}
    destination: {name: in-cluster, namespace: NAME}`
	spec := func(elements string) string {
		return strings.NewReplacer("NAME", harness.NameToken, "REPO", harness.RepoToken).Replace("generators: [{list: {elements: [" + elements + "]}}]" + template)
	}
	set := h.NewSet(harness.Files{"open/a.yaml": harness.ConfigMap("a", "1")}, spec("{app: shop, step: two, path: open}, {app: payroll, step: one, path: salaries}"))
	admin, viewer, page := h.As("admin"), h.As("viewer"), "/sets/"+set.Name
	set.WaitCondition(api.RolloutProgressing, true, "payroll")
	awaitShown(h, admin, page, "payroll", "salaries", "2 apps")

	pushes := viewer.Live(page)
	h.Eventually("a push", func() bool { return strings.Contains(pushes.Text(), set.Name+"-shop") })
	shown := map[string]string{"the pushes": pushes.Text()}
	for _, path := range []string{
		page, page + "?q=roll", "/sets", "/apps", "/apps/" + set.Name + "-shop", "/jump?q=roll", "/system",
		"/api/v1/applicationsets", "/api/v1/applicationsets/" + set.Name, "/api/v1/applications", "/api/v1/states",
	} {
		shown[path] = viewer.Get(path)
	}
	for where, text := range shown {
		for _, hidden := range []string{"payroll", "salaries", "2 apps", "2 results", `"resourcesCount":2`} {
			if at := strings.Index(text, hidden); at >= 0 {
				t.Errorf("%s shows %q: …%.300s", where, hidden, text[max(0, at-150):])
			}
		}
	}
	if !harness.HoldsAll(shown[page], set.Name+"-shop", "1 app", "not up to date") {
		t.Errorf("the page must show the other app, and that the ApplicationSet is not done:\n%s", shown[page])
	}

	// A held deletion is not for someone to confirm who cannot see all of it.
	set.ApplySpec(spec(""))
	code := offeredCode(h, admin, set)
	if text := viewer.Get(page) + viewer.Get("/api/v1/applicationsets"); strings.Contains(text, "payroll") || strings.Contains(text, code) {
		t.Errorf("the held deletion shows the app or its code:\n%s", text)
	}
	if got := viewer.Do(http.MethodPost, page+"/confirm", url.Values{"confirm": {set.Name}, "code": {code}}); got.Code != http.StatusForbidden {
		t.Errorf("confirming it got %d", got.Code)
	}
}
