package soak

import (
	"fmt"
	"net/http"
	"slices"
	"strconv"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/scope"
)

const (
	appsPerRepo = 10
	badYAML     = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: [config\n"
)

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
	// rescued means that a person's sync of a broken commit was terminated after the last fault.
	rescued bool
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
	c.createApp(a.Name, a.repo, harness.To(c.clusters[slices.Index(c.apps, a)%len(c.clusters)]))
	a.deleted = false
}

// createApp makes an app of the directory that has its name.
func (c *campaign) createApp(name string, repo *gitserver.Repo, more ...harness.AppOption) {
	application := c.Application(name, c.gitHost.Via(repo.URL), append(more, harness.Path(name), harness.SelfHeal, harness.Cascade)...)
	_, err := c.Kube.Resource("Application").Create(c.t.Context(), harness.Unstructured(c.t, application), metav1.CreateOptions{})
	scope.Check(c.t, err)
}

// change does one random thing that a team might do.
func (c *campaign) change() {
	switch roll := c.random.IntN(100); {
	case roll < 8:
		c.move()
	case roll < 9:
		c.rename()
	case roll < 12:
		c.commitChart()
	case roll < 14:
		c.hardRefreshChart()
	default:
		c.changeApp()
	}
}

func (c *campaign) changeApp() {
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
		c.request("sync", a.Name, http.MethodPost, "/sync", `{"prune": true}`)
	case roll < 75:
		a.stopped = true
		c.request("terminate", a.Name, http.MethodDelete, "/operation", nil)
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
	c.pushApp(a, a.files(fmt.Sprintf("web:%d", a.version), "migrate:1"))
	a.broken, a.stopped = false, false
}

func (c *campaign) commitBroken(a *app, how int) {
	a.version++
	a.broken = true
	switch how {
	case 0:
		c.note("commit of a missing image", a.Name)
		c.pushApp(a, a.files("web:missing", "migrate:1"))
	case 1:
		c.note("commit of a failing hook", a.Name)
		c.pushApp(a, a.files("web:1", "migrate:fail"))
	default:
		c.note("commit of bad YAML", a.Name)
		c.pushApp(a, harness.Files{a.Name + "/all.yaml": badYAML})
	}
}

func (c *campaign) pushApp(a *app, files harness.Files) {
	c.push(a.repo, gitserver.Change{Write: files})
}

// push tells only the writer, so the standby is behind until its next poll.
func (c *campaign) push(repo *gitserver.Repo, change gitserver.Change) {
	c.harm.committed(repo.Apply(change))
	_ = c.writer().TryWebhook(c.gitHost.Via(repo.URL)) // Headway may be starting
}

// request calls the API in the background, as the answer may wait on a fault. A refusal is fine.
func (c *campaign) request(kind, app, method, path string, body any) {
	c.note(kind, app)
	admin := c.writer().admin
	c.requests.Go(func() { _, _ = admin.Try(method, "/api/v1/applications/"+app+path, body) })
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
	c.harm.remaking(a.Name)
	c.create(a)
}
