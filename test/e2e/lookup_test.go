package e2e

import (
	"net/http"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
)

func TestLookupSeesOnlyTheAppsOwnObjectsAndShowsNone(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	const own, foreign = "own-7f3a9c1d", "foreign-2b8e4d6a"
	files := func(suffix string) harness.Files {
		return harness.Files{"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/all.yaml": `
{{ define "password" }}{{ lookup "v1" "Secret" "__APP__" . | dig "data" "password" "" | b64dec | default "none" }}{{ end }}
{apiVersion: v1, kind: Secret, metadata: {name: own}, stringData: {password: ` + own + `}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: {value: '{{ include "password" "own" }} {{ include "password" "foreign" }}` + suffix + `'}}`}
	}
	app := h.NewApp(files(""))
	app.Apply("{apiVersion: v1, kind: Secret, metadata: {name: foreign}, stringData: {password: " + foreign + "}}")
	app.MustSync()
	app.WaitStatus(api.OutOfSync)
	op := app.MustSync()
	if got := app.Value("a"); got != own+" none" {
		t.Errorf("lookup gave %q", got)
	}
	app.Commit(files(" more"))
	app.WaitStatus(api.OutOfSync)
	for _, route := range []string{
		app.Route(""), app.Route("/manifests"), app.Route("/managed-resources"), "/api/v1/operations/" + op.ID(),
		app.Route("/resource?kind=ConfigMap&version=v1&resourceName=a&namespace=" + app.Namespace),
	} {
		if reply := h.Admin().Do(http.MethodGet, route, nil); reply.Code != http.StatusOK || strings.Contains(reply.Body, own) {
			t.Errorf("%s answered %d: %s", route, reply.Code, reply.Body)
		}
	}
}
