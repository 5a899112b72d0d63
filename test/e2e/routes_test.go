package e2e

import (
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/scope"
	"headway/web"
	"headway/web/auth"
)

// openRoutes are all that answer a caller who is signed out.
var openRoutes = []string{
	"GET /healthz", "GET /readyz", "GET /static/*", "POST /api/webhook",
	"GET /login", "POST /login", "POST /logout", "GET /auth/login", "GET /auth/callback", "POST /auth/logout", "GET /api/dex/*", "POST /api/dex/*",
	"GET /applications", "GET /applications/{name}", "GET /applications/{namespace}/{name}", "GET /api/version", "GET /api/v1/settings", "GET /api/badge",
	"POST /api/v1/session", "DELETE /api/v1/session", "GET /api/v1/session/userinfo", "GET /api/v1/session/sso", "POST /api/v1/session/sso",
}

// harmlessPosts change nothing, or act only on the apps that the caller may change, so a reader is not refused them outright.
var harmlessPosts = []string{
	"/api/v1/applications/{name}/preview/sync", "/api/v1/applications/{name}/preview/rollback", "/api/v1/plan",
	"/apps/{name}/refresh", "/sets/{set}/refresh", "/bulk/refresh", "/bulk/review", "/settings/repositories/check", "/settings/clusters/check", "/new/switch", "/new/parameters",
}

// allRoutes returns the server's own table, with what deletes the app last.
func allRoutes(t *testing.T) []auth.Route {
	t.Helper()
	server, err := web.New(web.Config{Engine: struct{ web.Engine }{}, Log: slog.New(slog.DiscardHandler)})
	scope.Check(t, err)
	rank := func(r auth.Route) int {
		switch {
		case r.Method == http.MethodGet:
			return 0
		case r.Method == http.MethodDelete && strings.HasSuffix(r.Pattern, "{name}"):
			return 2
		}
		return 1
	}
	return slices.SortedStableFunc(slices.Values(server.Routes()), func(a, b auth.Route) int { return rank(a) - rank(b) })
}

// subjects are the things that a walk names in its requests.
type subjects struct {
	app                                *api.Application
	set, operation, project, repo, pod string
	object                             model.Ref
}

// missing returns subjects of the same shape that do not exist.
func (s subjects) missing() subjects {
	s.app = s.app.DeepCopy()
	s.app.Name, s.set, s.operation, s.project = "no-such-app", "no-such-set", "no-such-operation", "no-such-project"
	return s
}

// visit sends a request that is as valid as one for any route can be, and that would change something where the route can.
func (s subjects) visit(t *testing.T, h *harness.Headway, c *harness.Client, route auth.Route, query url.Values) harness.Response {
	t.Helper()
	name := s.app.Name
	for prefix, other := range map[string]string{"/api/v1/applicationsets/": s.set, "/api/v1/projects/": s.project, "/api/v1/account/": "admin"} {
		if strings.HasPrefix(route.Pattern, prefix) {
			name = other
		}
	}
	path := strings.NewReplacer(
		"{name}", name, "{revision}", "main", "{id.value}", url.PathEscape(api.LocalServer), "{set}", s.set, "{id}", s.operation, "{project}", s.project, "{repo}", url.PathEscape(s.repo),
		"{podName}", s.pod, "{role}", "ci", "{iat}", "1", "*", "none.css",
	).Replace(route.Pattern)
	if query == nil {
		query = s.query(route)
	}
	path += "?" + query.Encode()
	if strings.Contains(route.Pattern, "/stream/") || route.Pattern == "/apps/{name}/logs" {
		feed := c.Stream(path)
		h.Eventually("the first of "+path, func() bool { return feed.Ended() || feed.Code == http.StatusOK && feed.Text() != "" })
		return harness.Response{Code: feed.Code, Body: feed.Text()}
	}
	return c.Do(route.Method, path, s.body(t, route))
}

func (s subjects) query(route auth.Route) url.Values {
	switch pattern := route.Pattern; {
	case strings.HasPrefix(pattern, "/api/") && strings.Contains(pattern, "/resource"):
		return url.Values{"group": {s.object.Group}, "kind": {s.object.Kind}, "namespace": {s.object.Namespace}, "resourceName": {s.object.Name}}
	case strings.HasSuffix(pattern, "/{repo}"):
		return url.Values{"appProject": {s.project}}
	case pattern == "/apps/{name}/logs":
		return url.Values{"node": {model.Ref{Kind: "Pod", Namespace: s.object.Namespace, Name: s.pod}.Key()}}
	case strings.HasPrefix(pattern, "/settings/repositories/"), strings.HasPrefix(pattern, "/settings/projects/"):
		return url.Values{"url": {s.repo}, "project": {s.project}}
	case strings.HasPrefix(pattern, "/settings/clusters/"):
		return url.Values{"cluster": {api.LocalServer}}
	case strings.HasPrefix(pattern, "/settings/accounts/"):
		return url.Values{"name": {"admin"}}
	case pattern == "/apps/{name}/act":
		return url.Values{"node": {s.object.Key()}, "action": {"restart"}}
	case pattern == "/changes":
		return url.Values{"operation": {s.operation, s.operation}}
	}
	return url.Values{}
}

func (s subjects) body(t *testing.T, route auth.Route) any {
	t.Helper()
	changed := s.app.DeepCopy()
	changed.Spec.Info = []api.Info{{Name: "changed", Value: "by the walk"}}
	if !strings.Contains(route.Pattern, "{name}") {
		changed.Name += "-new"
	}
	switch pattern := route.Pattern; {
	case route.Method == http.MethodGet:
		return nil
	case !strings.HasPrefix(pattern, "/api/"):
		manifest, err := yaml.Marshal(changed)
		scope.Check(t, err)
		confirm := map[bool]string{true: s.set, false: s.app.Name}[strings.HasPrefix(pattern, "/sets/")]
		return url.Values{"app": {s.app.Name}, "confirm": {confirm}, "manifest": {string(manifest)}, "url": {s.repo}, "project": {s.project}, "type": {"git"}}
	case strings.HasSuffix(pattern, "/actions"):
		return `"restart"`
	case strings.HasSuffix(pattern, "/spec"):
		return changed.Spec
	case strings.HasSuffix(pattern, "/rollback"):
		return `{"id": 0}`
	}
	return map[string]any{
		"metadata": changed.ObjectMeta, "spec": changed.Spec, "patchType": "merge", "patch": `{"metadata": {"labels": {"changed": "yes"}}}`,
		"group": s.object.Group, "kind": s.object.Kind, "namespace": s.object.Namespace, "resourceName": s.object.Name, "action": "restart",
		"repo": s.repo, "project": s.project, "name": "admin", "revision": map[bool]string{true: "main"}[route.Pattern == "/api/v1/plan"],
	}
}

func openProject(name string) string {
	return fmt.Sprintf(`
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: %s}
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
  roles: [{name: ci, policies: ["p, proj:%[1]s:ci, *, *, %[1]s/*, allow"]}]`, name)
}

func repositorySecret(name, url, more string) string {
	return fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: %s, labels: {argocd.argoproj.io/secret-type: repository}}\nstringData: {url: %q, %s}\n", name, url, more)
}

// populate gives the project "vault" an app that has been synced, a set and a repository.
func populate(t *testing.T, h *harness.Headway, files harness.Files, options ...harness.AppOption) (*harness.App, subjects) {
	t.Helper()
	files["web.yaml"] = harness.Deployment("web", "shop:1")
	app := h.NewApp(files, append(options, func(a *api.Application) { a.Spec.Project = "vault" })...)
	h.Kube.Apply(repositorySecret("repo", app.Repo.URL, "project: vault"))
	operation := app.MustSync().ID()
	app.WaitSynced()
	set := h.NewSet(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, `
generators: [{list: {elements: []}}]
template: {metadata: {name: never}, spec: {project: vault, destination: {name: in-cluster}}}`)
	set.WaitCondition("ParametersGenerated", true)
	return app, subjects{
		app: h.Application(app.Name, app.Repo.URL, func(a *api.Application) { a.Spec = app.Application().Spec }),
		set: set.Name, operation: operation, project: "vault", repo: app.Repo.URL,
		pod: app.List("Pod")[0].GetName(), object: model.Ref{Group: "apps", Kind: "Deployment", Namespace: app.Namespace, Name: "web"},
	}
}

func TestEveryRouteAsEveryRole(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Documents(
		harness.Accounts(t, "g, reader, role:readonly\ng, member, proj:other:ci", nil, "reader", "member"), openProject("vault"), openProject("other"),
	)})
	app, s := populate(t, h, harness.Files{})
	own := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, func(a *api.Application) { a.Spec.Project = "other" })
	own.WaitStatus(api.OutOfSync)
	// API tokens outlast the routes that sign out.
	admin := h.As("admin").Issue("/api/v1/account/admin/token")
	reader := admin.Issue("/api/v1/account/reader/token")
	outsiders := map[string]*harness.Client{"a member": admin.Issue("/api/v1/account/member/token"), "a role's token": admin.Issue("/api/v1/projects/other/roles/ci/token")}
	mark, routes, annotations := h.Cluster.Mark(), allRoutes(t), app.Application().Annotations

	for _, route := range routes {
		name := route.Method + " " + route.Pattern
		if open := slices.Contains(openRoutes, name); open != (route.Rule == auth.Public()) {
			t.Errorf("%s has the rule %v; the routes that are open to all are listed in this test", name, route.Rule)
		} else if open {
			continue
		}
		if got := s.visit(t, h, h.Anonymous(), route, nil); !sentToSignIn(got, route) {
			t.Errorf("signed out, %s: %d %.200s", name, got.Code, got.Body)
		}
		if ownRequest.MatchString(name) {
			continue
		}
		if got := s.visit(t, h, reader, route, nil); (got.Code == http.StatusForbidden) != barsReader(route) || got.Code >= http.StatusInternalServerError {
			t.Errorf("read-only, %s: %d %.200s", name, got.Code, got.Body)
		}
		for who, client := range outsiders {
			if problem := s.checkOutsider(t, h, client, route); problem != "" {
				t.Errorf("%s of another project, %s: %s", who, name, problem)
			}
		}
	}
	for who, client := range outsiders {
		feed := client.Live("/apps")
		h.Eventually("a push", func() bool { return strings.Contains(feed.Text(), own.Name) })
		if strings.Contains(feed.Text(), app.Name) || !strings.Contains(client.Get("/api/v1/applications"), own.Name) {
			t.Errorf("%s of another project is pushed the hidden app, or is not listed their own", who)
		}
	}
	untouched := func(culprit string) {
		writes := h.Writes(mark).Real().Where(func(w sandbox.Write) bool {
			return !slices.Contains([]string{"leases", "applications", "events"}, w.Resource)
		})
		if now := app.Application(); len(writes) > 0 || len(h.Applications()) != 2 || now.Spec.Info != nil || len(now.Labels) > 0 || !maps.Equal(now.Annotations, annotations) ||
			now.Operation != nil || len(now.Status.History) != 1 || now.DeletionTimestamp != nil {
			t.Fatalf("%s changed something:\n%s\n%+v", culprit, writes, now)
		}
	}
	untouched("someone without the permission")

	for i, route := range routes {
		if route.Method != http.MethodGet && routes[i-1].Method == http.MethodGet {
			untouched("a GET")
		}
		// The app can be deleted only once, which is left to the API.
		if route.Rule == auth.Public() || ownRequest.MatchString(route.Method+" "+route.Pattern) || endsTheWalk.MatchString(route.Method+" "+route.Pattern) || route.Method == http.MethodPost && route.Pattern == "/apps/{name}/delete" {
			continue
		}
		got := s.visit(t, h, admin, route, nil)
		if strings.Contains(got.Body, "ermission denied") && route.Method != http.MethodGet || got.Code == http.StatusUnauthorized || got.Code >= http.StatusInternalServerError {
			t.Errorf("admin, %s %s: %d %.200s", route.Method, route.Pattern, got.Code, got.Body)
		} else if route.Method == http.MethodGet && got.Code >= http.StatusBadRequest && !nothingToAsk.MatchString(route.Pattern) {
			t.Errorf("admin, GET %s: %d %.200s", route.Pattern, got.Code, got.Body)
		}
	}
	app.WaitAppGone()
	if trail := admin.Get("/api/v1/audit?limit=1000"); !harness.HoldsAll(trail, `"actor":"reader"`, `"result":"refused"`, `"action":"sync"`, `"action":"delete"`, `"action":"create-token"`) {
		t.Errorf("the audit trail lacks entries: %.3000s", trail)
	}
}

// ownRequest matches the routes that need a request of their own. TestEveryGRPCMethod asks their methods, as each kind of caller.
var ownRequest = regexp.MustCompile(`/write-|/(oci-tags|helmcharts|repositories/{repo}/apps|validate|appdetails|manifestsWithFiles)$|^POST .*/resource$|` +
	`^(POST|PUT|DELETE) /api/v1/(applicationsets|clusters|repocreds|certificates|gpgkeys|projects(/{[\w.]+})?$)|^PUT /api/v1/repositories|/gpgkeys|/certificates|/can-i/`)

// endsTheWalk matches what would take the admin's token or the app's cluster away. The browser tests do these as admin.
var endsTheWalk = regexp.MustCompile(`^POST /settings/(accounts/password|clusters/)`)

// nothingToAsk matches the questions that do not arise in the walk: no Argo CD runs, and no set holds a deletion.
var nothingToAsk = regexp.MustCompile(`/adopt$|^/sets/.*/confirm$`)

func sentToSignIn(got harness.Response, route auth.Route) bool {
	if strings.HasPrefix(route.Pattern, "/api/") || route.Pattern == "/metrics" {
		return got.Code == http.StatusUnauthorized
	}
	return got.Code == http.StatusSeeOther && (got.Header == nil || strings.HasPrefix(got.Header.Get("Location"), "/login"))
}

func barsReader(route auth.Route) bool {
	if route.Method == http.MethodGet {
		return route.Rule.Permission != (auth.Permission{}) && route.Rule.Permission.Action != "get"
	}
	return !slices.Contains(harmlessPosts, route.Pattern)
}

// answersAnyone matches the forms whose answer says what was refused.
var answersAnyone = regexp.MustCompile(`^/bulk/|^/new/(switch|parameters)$`)

var namesSomething = regexp.MustCompile(`{(name|set|id|project)}`)

// checkOutsider says what is wrong with a route's answer to someone who has no permissions in the subjects' project.
func (s subjects) checkOutsider(t *testing.T, h *harness.Headway, c *harness.Client, route auth.Route) string {
	t.Helper()
	got := s.visit(t, h, c, route, nil)
	switch {
	case strings.HasPrefix(route.Pattern, "/api/v1/applicationsets/{name}"):
		// Whoever may create a set of a name learns whether there is one.
		if got.Code != http.StatusForbidden {
			return fmt.Sprintf("%d %.200s", got.Code, got.Body)
		}
	case route.Pattern == "/api/v1/plan":
		// The answer is the one for a repository that nothing uses.
		if got.Code != http.StatusNotFound {
			return fmt.Sprintf("%d %.200s", got.Code, got.Body)
		}
	case namesSomething.MatchString(route.Pattern):
		if absent := s.missing().visit(t, h, c, route, nil); got.Code != http.StatusForbidden || absent.Code != got.Code || absent.Body != got.Body {
			return fmt.Sprintf("what is hidden gets %d %.200s, and what is missing %d %.200s", got.Code, got.Body, absent.Code, absent.Body)
		}
	case got.Code >= http.StatusInternalServerError, route.Method != http.MethodGet && got.Code != http.StatusForbidden && !answersAnyone.MatchString(route.Pattern):
		return fmt.Sprintf("%d %.200s", got.Code, got.Body)
	case route.Method == http.MethodGet:
		for _, hidden := range []string{s.app.Name, s.set, s.operation, s.project} {
			if strings.Contains(got.Body, hidden) {
				return "the answer names " + hidden
			}
		}
	}
	return ""
}
