package e2e

import (
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

// These tests hold what programs that were written for Argo CD read.

func resultsByName(op *harness.Operation) map[string]api.ResourceResult {
	results := map[string]api.ResourceResult{}
	for _, result := range op.SyncResult.Resources {
		results[result.Name] = result
	}
	return results
}

func TestASyncsStatusBeginsWithArgoCDsWords(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.NewApp(harness.Files{
		"web.yaml": harness.Deployment("web", "shop:1"), "old.yaml": harness.ConfigMap("old", "1"), "job.yaml": harness.Job("migrate", "migrate:1", harness.Hook(api.PreSync)),
	})
	app.WaitStatus(api.OutOfSync)
	op := app.Request("/sync", `{"infos": [{"name": "ticket", "value": "7"}]}`)
	hook, web := resultsByName(op)["migrate"], resultsByName(op)["web"]
	if !strings.HasPrefix(op.Message, "successfully synced (all tasks run)") || hook.Status != api.ResultSynced || hook.Message != "job.batch/migrate created" ||
		web.Message != "deployment.apps/web created" || !slices.Equal(web.Images, []string{"shop:1"}) {
		t.Errorf("%s\n%+v", op.Timeline(), web)
	}
	if info := app.Application().Status.OperationState.Operation.Info; !slices.Equal(info, []api.Info{{Name: "ticket", Value: "7"}}) {
		t.Errorf("the operation's info is %v", info)
	}
	if shown := h.Admin().Get(app.Route("")); strings.Contains(shown, "headway/") {
		t.Errorf("the API shows Headway's notes: %s", shown)
	}

	app.Remove("old.yaml")
	if op := app.Sync(); !strings.HasPrefix(resultsByName(op)["old"].Message, "ignored (requires pruning)") {
		t.Error(op.Timeline())
	}
	if op := app.Sync(harness.Prune); resultsByName(op)["old"].Message != "pruned" {
		t.Error(op.Timeline())
	}
	app.Commit(harness.Files{"bad.yaml": harness.ConfigMap("Bad_Name", "1")})
	if op := app.Sync(); !strings.HasPrefix(op.Message, "one or more objects failed to apply") || !strings.Contains(op.Message, "Nothing was changed") ||
		!strings.HasPrefix(resultsByName(op)["Bad_Name"].Message, `ConfigMap "Bad_Name" is invalid`) {
		t.Error(op.Timeline())
	}
	app.Replace(harness.Files{"job.yaml": harness.Job("migrate", "migrate:fail", harness.Hook(api.PreSync)), "web.yaml": harness.Deployment("web", "shop:1")})
	op = app.Sync(func(op *api.Operation) { op.Retry = api.Retry{Limit: 1, Backoff: &api.Backoff{Duration: "1ms"}} })
	if !strings.HasPrefix(op.Message, "one or more synchronization tasks completed unsuccessfully") || !strings.HasSuffix(op.Message, "(retried 1 times).") {
		t.Error(op.Timeline())
	}
	h.Eventually("the app's events", func() bool {
		return harness.HoldsAll(h.Admin().Get(app.Route("/events")), `"OperationStarted"`, `"OperationCompleted"`, "Updated sync status: ", " succeeded", " failed: ")
	})
}

func TestAnAppThatItsProjectRefusesLooksAsInArgoCD(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: openProject("vault")})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, func(a *api.Application) { a.Spec.Project = "vault" })
	refreshed := func() (status *api.ApplicationStatus, conditions string) {
		h.Admin().Get(app.Route("?refresh=normal"))
		status = &app.Application().Status // A refresh answers only once the status is written.
		for _, condition := range status.Conditions {
			conditions += string(condition.Type) + ": " + condition.Message + "\n"
		}
		return status, conditions
	}

	app.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	h.Kube.Apply(harness.Settings(map[string]string{"application.sync.impersonation.enabled": "true"}))
	app.WaitCondition(api.SyncError, "no matching service account found for destination server")
	mark := app.Mark()
	if status, _ := refreshed(); status.Sync.Status != api.OutOfSync {
		t.Errorf("with no account to impersonate, it is %s", status.Sync.Status)
	}
	if op := app.Sync(); op.Phase != api.Error || !strings.HasPrefix(op.Message, "no matching service account") || len(app.Writes(mark)) > 0 {
		t.Errorf("%s\n%s", op.Timeline(), app.Writes(mark))
	}

	h.Kube.Patch("AppProject/vault", `{"spec": {"sourceRepos": [], "destinations": []}}`)
	app.WaitCondition(api.InvalidSpecError)
	status, conditions := refreshed()
	if status.Sync.Status != api.SyncUnknown || status.Health.Status != api.HealthUnknown || !harness.HoldsAll(conditions,
		"InvalidSpecError: application destination server", "application repo "+app.Repo.URL+" is not permitted in project 'vault'", "spec.destinations") {
		t.Errorf("it is %s and %s, with %s", status.Sync.Status, status.Health.Status, conditions)
	}
	if tree := h.Admin().Get(app.Route("/resource-tree")); strings.Contains(tree, "ConfigMap") {
		t.Errorf("its tree still shows objects: %s", tree)
	}
}

func TestAnAppThatIsLeftAloneCanBeEdited(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync, harness.Annotate(api.AnnotationSkipReconcile, "true"))
	h.Eventually("the app to be listed", func() bool { return h.Admin().Do(http.MethodGet, app.Route(""), nil).Code == http.StatusOK })
	app.Call(http.MethodPatch, "", map[string]string{"patchType": "merge", "patch": `{"metadata": {"annotations": null}}`}, nil)
	app.WaitSynced()
}

func TestTheLocalClustersLimitsGoWithItsLastApp(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: `{apiVersion: v1, kind: Secret, metadata: {name: local, labels: {argocd.argoproj.io/secret-type: cluster}},
  stringData: {name: in-cluster, server: "` + api.LocalServer + `", namespaces: elsewhere}}`})
	limited := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	limited.Refresh()
	h.Kube.Delete("Secret/local")
	waitSettingsProblem(h, "limited the local cluster")
	limited.DeleteApp()
	waitSettingsProblem(h)
	h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
}

func TestArgoCDsLinksBadgesAndTokens(t *testing.T) {
	t.Parallel()
	const key = "0123456789abcdef0123456789abcdef"
	issued := time.Now().Add(-time.Hour)
	h := harness.Start(t, harness.Options{Setup: harness.Documents(
		harness.Settings(map[string]string{"accounts.ci": "apiKey"}), harness.Policy("g, ci, role:readonly"),
		`{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret}, stringData: {server.secretkey: `+key+`,
  accounts.ci.tokens: '[{"id": "deploy", "iat": `+strconv.FormatInt(issued.Unix(), 10)+`}]'}}`,
	)})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	anyone := h.Anonymous()
	for _, link := range []string{"/applications/" + app.Name, "/applications/" + h.Namespace + "/" + app.Name + "?view=tree"} {
		if got := anyone.Do(http.MethodGet, link, nil); got.Header.Get("Location") != "/apps/"+app.Name {
			t.Errorf("%s leads to %d %s", link, got.Code, got.Header.Get("Location"))
		}
	}

	ci := h.Anonymous()
	var err error
	ci.Token, err = jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.RegisteredClaims{
		Issuer: "argocd", Subject: "ci:apiKey", ID: "deploy", IssuedAt: jwt.NewNumericDate(issued), NotBefore: jwt.NewNumericDate(issued),
	}).SignedString([]byte(key))
	scope.Check(t, err)
	if got := ci.Get("/api/v1/applications?fields=items.metadata.name"); !strings.Contains(got, app.Name) || strings.Contains(got, "spec") {
		t.Errorf("a token in Argo CD's form, asking for names, gets %s", got)
	}

	badge := "/api/badge?name=" + app.Name
	if got := anyone.Get(badge); strings.Contains(got, "Synced") {
		t.Errorf("a badge tells the status while badges are off: %s", got)
	}
	h.Kube.Apply(harness.Settings(map[string]string{"statusbadge.enabled": "true"}))
	h.Eventually("the badge", func() bool { return harness.HoldsAll(anyone.Get(badge), "Healthy", "Synced") })
}

func TestArgoCDsMetricSeries(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, func(a *api.Application) { a.Labels = map[string]string{"example.com/team": "shop"} })
	h.Create(h.Application("broken", h.Git.URL+"/none.git")).WaitCondition(api.ComparisonError, "Failed to load target state")
	for _, series := range []string{
		`argocd_app_labels{label_example_com_team="shop"`, `argocd_app_condition{condition="ComparisonError"`, "argocd_git_lsremote_fail_total", "argocd_app_sync_duration_seconds_total",
	} {
		h.Eventually(series, func() bool { return h.Metric(series) > 0 })
	}
	if all := h.Admin().Get("/metrics"); !harness.HoldsAll(all, "argocd_git_fetch_fail_total{", "argocd_app_orphaned_resources_count{") {
		t.Error("a series that an alert needs is missing until it is above 0")
	}
}

func TestRESTHasWhatArgoCDsToolsAskFor(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	app := h.SyncedApp(harness.Files{"db.yaml": `{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: one}}`})
	want := func(method, path string, body any, code int, words ...string) {
		t.Helper()
		wantAnswer(t, h.Admin(), method, path, body, code, words...)
	}
	wantAnswer(t, h.Anonymous(), http.MethodGet, "/api/version", nil, 200, `"Version":"`+api.ArgoCDVersion, `"HeadwayVersion"`)
	want(http.MethodGet, app.Route("/revisions/"+app.Repo.Head()+"/metadata"), nil, 200, `"author":`)
	want(http.MethodGet, app.Route("/revisions/none/metadata"), nil, 404)
	want(http.MethodGet, "/api/v1/account/can-i/applications/sync/default/"+app.Name, nil, 200, `"yes"`)
	want(http.MethodGet, "/api/v1/clusters/in-cluster?id.type=name", nil, 200, api.LocalServer)
	want(http.MethodPut, "/api/v1/clusters/"+url.PathEscape(api.LocalServer)+"?updatedFields=labels", `{"labels": {"tier": "prod"}}`, 200, `"tier":"prod"`)

	project := `{"project": {"metadata": {"name": "team"}, "spec": {"description": %q}}, "upsert": %v}`
	want(http.MethodPost, "/api/v1/projects", fmt.Sprintf(project, "one", false), 200)
	want(http.MethodPost, "/api/v1/projects", fmt.Sprintf(project, "two", false), 400, "use upsert")
	want(http.MethodPost, "/api/v1/projects", fmt.Sprintf(project, "two", true), 200, "two")
	want(http.MethodDelete, "/api/v1/projects/team", nil, 200)
	want(http.MethodGet, "/api/v1/applicationsets/none", nil, 404) // "argocd appset create" asks first, and stops at any other error.
	want(http.MethodPost, "/api/v1/applicationsets?upsert=true", `{"metadata": {"name": "none"}, "spec": {"generators": [{"list": {"elements": []}}],
		"template": {"metadata": {"name": "x"}, "spec": {"project": "default", "destination": {"name": "in-cluster"}}}}}`, 200, `"uid"`)
	want(http.MethodDelete, "/api/v1/applicationsets/none", nil, 200)

	// "argocd app diff" compares these two itself.
	app.Patch("Secret/db", `{"stringData": {"password": "two"}}`)
	app.WaitStatus(api.OutOfSync)
	var managed struct {
		Items []struct{ LiveState, TargetState string }
	}
	app.Call(http.MethodGet, "/managed-resources", nil, &managed)
	if db := managed.Items[0]; !strings.Contains(db.LiveState, `"password":"++++++++"`) || !strings.Contains(db.TargetState, `"password":"++++++++++++"`) {
		t.Errorf("a Secret that differs must not look the same: %+v", db)
	}
}
