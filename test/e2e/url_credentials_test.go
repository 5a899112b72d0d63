package e2e

import (
	"archive/zip"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

func TestCredentialsInARepoURLShowNowhere(t *testing.T) {
	t.Parallel()
	const marker = "hunter2marker"
	h := harness.Start(t, harness.Options{})
	admin := h.Admin()
	good := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, func(a *api.Application) {
		a.Spec.Source.RepoURL = strings.Replace(a.Spec.Source.RepoURL, "://", "://ada:"+marker+"@", 1)
	})
	apps, place := []*harness.App{good}, strings.TrimPrefix(good.Repo.URL, "http://")
	for i, address := range []string{
		"htp://ada:" + marker + "@" + place, "ada:" + marker + "@" + place, "http:/" + marker + "@" + place,
		"http://ada:" + marker + "/x@" + place, "http://" + place + ".missing?token=" + marker,
	} {
		app := h.Create(h.Application(fmt.Sprint("bad-", i), address))
		app.WaitStatus(api.SyncUnknown)
		app.Sync(func(op *api.Operation) { op.Retry = api.Retry{Limit: 0} })
		admin.Do(http.MethodPost, "/settings/repositories/add", url.Values{"url": {address}, "type": {"git"}})
		apps = append(apps, app)
	}
	child, err := harness.Unstructured(t, h.Application("child", "https://ada:"+marker+"@git.invalid/shop.git")).MarshalJSON()
	scope.Check(t, err)
	parent := h.NewApp(harness.Files{"child.json": string(child)})
	parent.WaitStatus(api.OutOfSync)
	set := h.NewSet(harness.Files{"a.yaml": ""}, fmt.Sprintf(`
generators: [{list: {elements: [{url: "ada:%s@%s"}]}}]
template: {metadata: {name: made}, spec: {project: default, source: {repoURL: "{{url}}", path: .}, destination: {name: in-cluster}}}`, marker, place))
	set.WaitCondition(api.ParametersGenerated, true)

	shown := map[string]string{}
	paths := []string{
		"/apps", "/history", "/audit", "/system", "/settings/repositories", "/new", "/metrics", "/sets/" + set.Name, "/api/v1/applicationsets", "/api/v1/applications",
		"/api/v1/states", "/api/v1/operations", "/api/v1/audit", "/api/v1/system", "/api/v1/repositories", parent.Route("/diff"), parent.Route("/manifests"),
	}
	for _, app := range apps {
		page := "/apps/" + app.Name
		paths = append(paths, page, page+"?tab=settings", page+"/edit", page+"/sync", "/history/"+app.History()[0].ID)
		got := commandLine{t, h, app.Name}.want(0, `headway app get $APP; headway app get $APP -o yaml; headway app history $APP -o json; headway app diff $APP || true`)
		shown["the commands on "+app.Name] = got.Stdout + got.Stderr
	}
	for _, path := range paths {
		shown[path] = admin.Get(path)
	}
	bundle := admin.Get("/api/v1/system/bundle")
	archive, err := zip.NewReader(strings.NewReader(bundle), int64(len(bundle)))
	scope.Check(t, err)
	for _, entry := range archive.File {
		file, err := entry.Open()
		scope.Check(t, err)
		data, err := io.ReadAll(file)
		scope.Check(t, err)
		shown["the bundle's "+entry.Name] = string(data)
	}

	// An app that is read, edited and saved keeps the credentials that were not shown.
	stored := good.Application().Spec.Source.RepoURL
	var read api.Application
	good.Call(http.MethodGet, "", nil, &read)
	read.Spec.Source.TargetRevision = "HEAD"
	shown["the reply to an edit"] = admin.Do(http.MethodPut, good.Route(""), read).Body
	if source := good.Application().Spec.Source; source.RepoURL != stored || source.TargetRevision != "HEAD" {
		t.Errorf("the edit left the source %+v", source)
	}

	shown["the backup"], shown["the log"] = h.Run("backup", "-", "--data-dir", h.DataDir).Stdout, h.Log()
	files, err := filepath.Glob(filepath.Join(h.DataDir, "headway.db*"))
	scope.Check(t, err)
	for _, file := range files {
		data, err := os.ReadFile(file)
		scope.Check(t, err)
		shown[filepath.Base(file)] = string(data)
	}
	for where, text := range shown {
		if at := strings.Index(text, marker); at >= 0 {
			t.Errorf("%s holds the credential: %.200q", where, text[max(0, at-120):])
		}
	}
}
