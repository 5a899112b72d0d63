package soak

import (
	"fmt"
	"net/http"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/e2e/harness"
	"headway/sandbox/gitserver"
	"headway/sandbox/scope"
	"headway/syncer/api"
)

const appsPerRepo = 10

// app is what the campaign knows of one Application.
type app struct {
	*harness.App
	repo      *gitserver.Repo
	kustomize bool
	version   int
	// broken means that its last commit cannot become healthy.
	broken bool
	// stopped means that a sync of its last commit may have been terminated.
	stopped bool
	// deleted means that it was deleted and not yet created again.
	deleted bool
}

// bystanders are objects that look like an app's but are not. Nothing may delete them.
func bystanders(app string) string {
	copied := harness.Annotation{Key: api.AnnotationTrackingID, Value: fmt.Sprintf("%s:/ConfigMap:%s/config", app, app)}
	return harness.Documents(
		harness.ConfigMap("bystander-plain", "1"),
		harness.ConfigMap("bystander-copy", "1", copied),
		fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: bystander-label, labels: {app.kubernetes.io/instance: %s}}}", app),
	)
}

// hasExtra says whether a version has the object that comes and goes, and so is pruned.
func (a *app) hasExtra() bool { return a.version%2 == 0 }

func (a *app) files(image, hookImage string) harness.Files {
	version := strconv.Itoa(a.version)
	manifests := []string{
		harness.Job("migrate", hookImage, harness.Hook(api.PreSync), harness.RunFor("300ms")),
		harness.ConfigMap("config", version),
		harness.Service("web"),
		harness.Deployment("web", image, harness.Wave(1)),
		harness.Job("verify", "verify:1", harness.Hook(api.PostSync), harness.Annotation{Key: api.AnnotationHookDeletePolicy, Value: "HookSucceeded"}),
	}
	if a.hasExtra() {
		manifests = append(manifests, harness.ConfigMap("extra", version, harness.Wave(2)))
	}
	files := harness.Files{"all.yaml": harness.Documents(manifests...)}
	if a.kustomize {
		files["kustomization.yaml"] = "resources: [all.yaml]\n"
	}
	return files.Under(a.Name)
}

func (c *campaign) createApps() {
	var repo *gitserver.Repo
	for i := range c.Apps {
		name := fmt.Sprintf("app-%02d", i)
		if i%appsPerRepo == 0 {
			repo = c.Git.Repo(c.t, name)
		}
		c.Kube.CreateNamespace(name).Apply(bystanders(name))
		a := &app{App: c.App(name, name), repo: repo, kustomize: i%2 == 1}
		c.apps = append(c.apps, a)
		c.commit(a)
		c.create(a)
	}
}

func (c *campaign) create(a *app) {
	application := c.Application(a.Name, c.gitHost.Via(a.repo.URL), harness.Path(a.Name), harness.SelfHeal, harness.Cascade)
	_, err := c.Kube.Resource("Application").Create(c.t.Context(), harness.Unstructured(c.t, application), metav1.CreateOptions{})
	scope.Check(c.t, err)
	a.deleted = false
}

// change does one random thing that a team might do.
func (c *campaign) change() {
	a, roll := pick(c, c.apps...), c.random.IntN(100)
	breakage, drift := c.random.IntN(3), c.random.IntN(3)
	switch {
	case a.deleted:
		c.recreate(a)
	case roll < 40:
		c.commit(a)
	case roll < 50:
		c.commitBroken(a, breakage)
	case roll < 65:
		c.request("sync", a, http.MethodPost, "/sync", `{"prune": true}`)
	case roll < 75:
		a.stopped = true
		c.request("terminate", a, http.MethodDelete, "/operation", nil)
	case roll < 95:
		c.drift(a, drift)
	default:
		c.requests.Wait() // a terminate still on its way would pause the deletion
		c.note("delete", a.Name)
		a.DeleteApp()
		a.deleted = true
	}
}

func (c *campaign) commit(a *app) {
	c.note("commit", a.Name)
	a.version++
	c.push(a, a.files(fmt.Sprintf("web:%d", a.version), "migrate:1"))
	a.broken, a.stopped = false, false
}

func (c *campaign) commitBroken(a *app, how int) {
	a.version++
	a.broken = true
	switch how {
	case 0:
		c.note("commit of a missing image", a.Name)
		c.push(a, a.files("web:missing", "migrate:1"))
	case 1:
		c.note("commit of a failing hook", a.Name)
		c.push(a, a.files("web:1", "migrate:fail"))
	default:
		c.note("commit of bad YAML", a.Name)
		c.push(a, harness.Files{a.Name + "/all.yaml": "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: [config\n"})
	}
}

func (c *campaign) push(a *app, files harness.Files) {
	a.repo.Commit(files)
	_ = c.TryWebhook(c.gitHost.Via(a.repo.URL)) // Headway may be starting
}

// request calls the API in the background, as the answer may wait on a fault. A refusal is fine.
func (c *campaign) request(kind string, a *app, method, path string, body any) {
	c.note(kind, a.Name)
	c.requests.Go(func() { _, _ = c.admin.Try(method, "/api/v1/applications/"+a.Name+path, body) })
}

func (c *campaign) drift(a *app, how int) {
	c.note("drift", a.Name)
	if how == 0 {
		a.Delete("Service/web")
	} else if how == 1 {
		a.Delete("ConfigMap/config")
	} else if a.Exists("ConfigMap/config") {
		a.Patch("ConfigMap/config", "data: {value: drifted}")
	}
}

// recreate brings a deleted app back once it is gone, and checks that its objects went with it.
func (c *campaign) recreate(a *app) {
	if a.Lookup() != nil {
		return
	}
	for _, ref := range []string{"ConfigMap/config", "ConfigMap/extra", "Service/web", "Deployment/web"} {
		if a.Exists(ref) {
			c.t.Errorf("%s is gone, but its %s is left", a.Name, ref)
		}
	}
	c.note("create", a.Name)
	c.create(a)
}
