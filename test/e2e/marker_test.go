package e2e

import (
	"archive/zip"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/scope"
	"headway/web/auth"
)

const secretMarker = "MARKER-never-to-be-shown"

// markerSeeker reports the marker wherever it is, as it is or within base64 at any offset.
type markerSeeker struct {
	t     *testing.T
	forms []string
}

func newMarkerSeeker(t *testing.T, others ...string) markerSeeker {
	forms := append(others, secretMarker)
	for offset := range 3 {
		forms = append(forms, base64.StdEncoding.EncodeToString([]byte(secretMarker[offset:offset+18])))
	}
	return markerSeeker{t, forms}
}

func (m markerSeeker) in(where, text string) {
	m.t.Helper()
	for _, form := range m.forms {
		if at := strings.Index(text, form); at >= 0 {
			m.t.Errorf("the marker shows in %s: %q", where, text[max(0, at-150):min(len(text), at+80)])
		}
	}
}

// inFiles also looks inside gzip, which profiles use. It skips git's own objects, which hold whatever was committed.
func (m markerSeeker) inFiles(where string, files fs.FS) (count int) {
	m.t.Helper()
	scope.Check(m.t, fs.WalkDir(files, ".", func(path string, entry fs.DirEntry, err error) error {
		data, _ := fs.ReadFile(files, path) // It is a directory, or a scratch file that has gone.
		if err != nil || entry.IsDir() || strings.HasPrefix(path, "cache/git/") {
			return nil
		}
		if unpacked, err := gzip.NewReader(bytes.NewReader(data)); err == nil {
			data, _ = io.ReadAll(unpacked) // What could be read is checked.
		}
		count++
		m.in(where+" "+path, string(data))
		return nil
	}))
	return count
}

func markedSecret(name, content string) string {
	return "apiVersion: v1\nkind: Secret\nmetadata: {name: " + name + "}\n" + strings.ReplaceAll(content, "@", secretMarker) + "\n"
}

func TestMarkerShowsNowhere(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Flags: []string{"--log-level", "debug"}, Setup: harness.Documents(
		harness.Accounts(t, "", map[string]string{"oidc.config": "{issuer: [broken, clientSecret: " + secretMarker}), openProject("vault"),
	)})
	admin := h.As("admin")
	valid := func(suffix string) string {
		return markedSecret("db", "stringData: {a: @"+suffix+"}\ndata: {b: "+base64.StdEncoding.EncodeToString([]byte(secretMarker+suffix))+"}")
	}
	app, s := populate(t, h, harness.Files{"secret.yaml": valid("1")})
	s.object = model.Ref{Kind: "Secret", Namespace: app.Namespace, Name: "db"}
	app.Patch("Secret/db", fmt.Sprintf(`{"metadata": {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": %q}}}`, `{"stringData":{"a":"`+secretMarker+`"}}`))
	app.Commit(harness.Files{"secret.yaml": valid("2")})
	app.WaitStatus(api.OutOfSync)

	apps := append(addMarkedCredentials(t, h, admin), app)
	for _, content := range []string{"data: {a: '@ is not base64'}", "stringData: {a: [@]}", "stringData: @", "stringData: {a: @\n  b: '@"} {
		malformed := h.NewApp(harness.Files{"secret.yaml": markedSecret("db", content)})
		if op := malformed.Sync(); op.Phase == api.Succeeded {
			t.Fatalf("a Secret with %q was synced", content)
		}
		apps = append(apps, malformed)
	}

	seeker := newMarkerSeeker(t, admin.Token, harness.AccountPassword)
	for _, route := range allRoutes(t) {
		if route.Method == http.MethodGet && !strings.Contains(route.Pattern, "{name}") {
			seeker.in(route.Pattern, s.visit(t, h, admin, route, nil).Body)
		}
	}
	for _, each := range apps {
		s.app, s.object.Namespace = each.Application(), each.Namespace
		seeker.inApp(h, admin, s)
	}
	last := "/api/v1/operations/" + app.MustSync().ID()
	awaitShown(h, admin, last+"/changes", `"kind":"Secret"`)
	seeker.in("the history", admin.Get(last)+admin.Get(last+"/changes"))

	bundle := admin.Get("/api/v1/system/bundle")
	files, err := zip.NewReader(strings.NewReader(bundle), int64(len(bundle)))
	scope.Check(t, err)
	h.Stop() // It saves its caches.
	if seeker.inFiles("the bundle's", files) == 0 || seeker.inFiles("the data directory's", os.DirFS(h.DataDir)) == 0 {
		t.Error("there were no files to look in")
	}
	seeker.in("the log", h.Log())
	for _, each := range apps {
		seeker.in("the status or the events of "+each.Name, fmt.Sprint(h.Kube.Get("Application/"+each.Name), each.List("Event"), h.Kube.List("Event")))
	}
}

// addMarkedCredentials gives Headway credentials that work, that fail and that cannot be read, and returns apps that use them.
func addMarkedCredentials(t *testing.T, h *harness.Headway, admin *harness.Client) []*harness.App {
	t.Helper()
	host := gitserver.Start(t, gitserver.Options{Username: "git", Password: secretMarker})
	good, refused, inURL := host.Repo(t, "good"), host.Repo(t, "refused"), host.Repo(t, "in-url")
	good.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	seeker := newMarkerSeeker(t)
	for _, body := range []map[string]string{
		{"repo": good.URL, "username": "git", "password": secretMarker},
		{"repo": refused.URL, "username": "other", "password": secretMarker},
		{"repo": strings.Replace(inURL.URL, "//", "//other:"+secretMarker+"@", 1)},
	} {
		seeker.in("the answer to a new repository", admin.Do(http.MethodPost, "/api/v1/repositories", body).Body)
	}
	h.Kube.Apply(harness.Documents(
		repositorySecret("refused", refused.URL, "username: other, password: "+secretMarker),
		repositorySecret("in-url", strings.Replace(inURL.URL, "//", "//other:"+secretMarker+"@", 1), "name: in-url"),
		harness.ClusterSecret("marked", &rest.Config{Host: h.Cluster.Config.Host, BearerToken: secretMarker, TLSClientConfig: h.Cluster.Config.TLSClientConfig}),
		strings.Replace(repositorySecret("unreadable", "", `server: "https://127.0.0.1:1", config: '{"bearerToken": `+secretMarker+`}'`), ": repository", ": cluster", 1),
	))
	working := h.Create(h.Application("working", good.URL))
	working.WaitStatus(api.OutOfSync)
	failing := []*harness.App{
		h.Create(h.Application("refused", refused.URL)),
		h.Create(h.Application("locked-out", good.URL, func(a *api.Application) { a.Spec.Destination = api.Destination{Name: "marked", Namespace: "default"} })),
	}
	for _, app := range failing {
		app.WaitCondition("")
	}
	return append(failing, working)
}

// inApp looks at every route, tab, pane, push and preview of one app, and at its operations.
func (m markerSeeker) inApp(h *harness.Headway, admin *harness.Client, s subjects) {
	t := m.t
	t.Helper()
	for _, route := range allRoutes(t) {
		if route.Rule.Scope == auth.ScopeApp && (route.Method == http.MethodGet || strings.Contains(route.Pattern, "/preview/")) && !strings.HasSuffix(route.Pattern, "/logs") {
			m.in(route.Pattern+" of "+s.app.Name, s.visit(t, h, admin, route, nil).Body)
		}
	}
	node := "node=" + url.QueryEscape(s.object.Key())
	for _, view := range []string{"tab=diff", "tab=history", "tab=events", "tab=settings", node, node + "&pane=diff", node + "&pane=manifest", node + "&pane=manifest&side=desired"} {
		page := "/apps/" + s.app.Name + "?" + view
		feed := admin.Live(page)
		m.in(page, admin.Do(http.MethodGet, page, nil).Body)
		h.Eventually("a push of "+page, func() bool { return feed.Text() != "" })
		m.in("a push of "+page, feed.Text())
	}
	var history struct{ Items []model.Operation }
	admin.JSON(http.MethodGet, "/api/v1/operations?app="+s.app.Name, nil, &history)
	for _, op := range history.Items {
		m.in("an operation of "+s.app.Name, admin.Get("/history/"+op.ID)+admin.Get("/api/v1/operations/"+op.ID))
		m.in("the changes of "+s.app.Name, admin.Get("/changes?operation="+op.ID)+admin.Get("/api/v1/operations/"+op.ID+"/changes"))
	}
}
