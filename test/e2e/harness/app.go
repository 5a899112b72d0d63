package harness

import (
	"context"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/test/sandbox"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// Files maps paths in a repository to contents.
type Files = gitserver.Files

// NameToken in a file that an App commits becomes the app's name, which is also its namespace's.
// It makes the names of cluster-wide objects unique.
const NameToken = "__APP__"

// App is an Application. The methods of the embedded Kube, such as UID, Patch and WaitGone, act
// on the objects in its destination namespace.
type App struct {
	*sandboxtest.Kube
	Name string
	// Repo is the app's own repository, if it has one. A commit made on it directly sends no webhook.
	Repo *gitserver.Repo

	h    *Headway
	mark sandbox.Mark
	// head is the last commit made through the App, and what its waits expect.
	head string
}

// AppOption changes an Application before it is created.
type AppOption func(*api.Application)

func policy(app *api.Application) *api.SyncPolicy {
	if app.Spec.SyncPolicy == nil {
		app.Spec.SyncPolicy = &api.SyncPolicy{}
	}
	return app.Spec.SyncPolicy
}

// AutoSync turns on auto-sync with prune.
func AutoSync(app *api.Application) { policy(app).Automated = &api.Automated{Prune: true} }

// SelfHeal turns on auto-sync with prune and selfHeal.
func SelfHeal(app *api.Application) {
	policy(app).Automated = &api.Automated{Prune: true, SelfHeal: true}
}

// Cascade adds the resources finalizer.
func Cascade(app *api.Application) { app.Finalizers = append(app.Finalizers, api.FinalizerResources) }

// SyncOptions adds sync options. With CreateNamespace=true, the namespace is left to Headway.
func SyncOptions(options ...string) AppOption {
	return func(app *api.Application) { policy(app).SyncOptions = append(policy(app).SyncOptions, options...) }
}

// Annotate sets an annotation on the Application.
func Annotate(key, value string) AppOption {
	return func(app *api.Application) { metav1.SetMetaDataAnnotation(&app.ObjectMeta, key, value) }
}

// Path sets the directory of the source.
func Path(path string) AppOption { return func(app *api.Application) { app.Spec.Source.Path = path } }

// Application returns a manually synced app of the default project, for the top of a repository
// and a namespace of the app's name.
func (h *Headway) Application(name, repoURL string, options ...AppOption) *api.Application {
	app := &api.Application{
		TypeMeta:   metav1.TypeMeta{APIVersion: api.GroupVersion.String(), Kind: api.ApplicationKind.Kind},
		ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: h.Namespace},
		Spec: api.ApplicationSpec{
			Project:     api.DefaultProject,
			Source:      &api.Source{RepoURL: repoURL, Path: ".", TargetRevision: "main"},
			Destination: api.Destination{Server: api.LocalServer, Namespace: name},
		},
	}
	for _, option := range options {
		option(app)
	}
	return app
}

// NewApp commits files to a new repository, and creates a namespace and an Application for it,
// all under one unique name. It waits for nothing.
func (h *Headway) NewApp(files Files, options ...AppOption) *App {
	h.t.Helper()
	name := sandboxtest.UniqueName(h.t)
	repo := h.Git.Repo(h.t, name)
	head := repo.Commit(named(files, name))
	application := h.Application(name, repo.URL, options...)
	if application.Spec.Destination.Namespace == name && !application.Spec.Policy().SyncOptions.Has("CreateNamespace=true") {
		h.Kube.CreateNamespace(name)
	}
	app := h.Create(application)
	app.Repo, app.head = repo, head
	return app
}

// SyncedApp is NewApp, synced once, and Healthy.
func (h *Headway) SyncedApp(files Files, options ...AppOption) *App {
	h.t.Helper()
	app := h.NewApp(files, options...)
	if app.Application().Spec.AutoSync() == nil {
		app.MustSync()
	}
	app.WaitSynced()
	return app
}

// Create creates an Application in the control namespace. It is removed, without its objects,
// when the test ends.
func (h *Headway) Create(application *api.Application) *App {
	h.t.Helper()
	app := h.App(application.Name, application.Spec.Destination.Namespace)
	_, err := app.resource().Create(h.t.Context(), Unstructured(h.t, application), metav1.CreateOptions{})
	scope.Check(h.t, err)
	h.t.Cleanup(app.finish)
	return app
}

// App returns a handle on an Application that something else makes, such as a set.
func (h *Headway) App(name, destinationNamespace string) *App {
	return &App{Kube: h.Kube.In(destinationNamespace), Name: name, h: h, mark: h.Cluster.Mark()}
}

// Applications returns every Application in the control namespace.
func (h *Headway) Applications() []*api.Application {
	h.t.Helper()
	var apps []*api.Application
	for _, obj := range h.Kube.List(api.ApplicationKind.Kind) {
		apps = append(apps, toApplication(h.t, &obj))
	}
	return apps
}

func named(files Files, name string) Files {
	replaced := make(Files, len(files))
	for path, content := range files {
		replaced[path] = strings.ReplaceAll(content, NameToken, name)
	}
	return replaced
}

// Commit adds or overwrites files, sends the webhook, and returns the commit's hash.
func (a *App) Commit(files Files) string {
	a.h.t.Helper()
	return a.Push(gitserver.Change{Write: files})
}

// Replace is Commit for a tree of just these files.
func (a *App) Replace(files Files) string {
	a.h.t.Helper()
	return a.Push(gitserver.Change{Clear: true, Write: files})
}

// Remove is Commit for the removal of files or directories.
func (a *App) Remove(paths ...string) string {
	a.h.t.Helper()
	return a.Push(gitserver.Change{Remove: paths})
}

// Push is Commit for any change.
func (a *App) Push(change gitserver.Change) string {
	a.h.t.Helper()
	change.Write = named(change.Write, a.Name)
	a.head = a.Repo.Apply(change)
	url := a.Repo.URL
	if app := a.Lookup(); app != nil && app.Spec.Source != nil {
		url = app.Spec.Source.RepoURL // it may lead through a proxy
	}
	a.h.Webhook(url)
	return a.head
}

// Lookup returns the Application as the API server has it, or nil if it is gone.
func (a *App) Lookup() *api.Application {
	a.h.t.Helper()
	obj, err := a.resource().Get(context.WithoutCancel(a.h.t.Context()), a.Name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	scope.Check(a.h.t, err)
	return toApplication(a.h.t, obj)
}

// Application is Lookup for an app that must exist.
func (a *App) Application() *api.Application {
	a.h.t.Helper()
	app := a.Lookup()
	if app == nil {
		a.h.t.Fatalf("the Application %s does not exist", a.Name)
	}
	return app
}

// Update changes the Application, as `kubectl edit` does.
func (a *App) Update(changes ...AppOption) {
	a.h.t.Helper()
	backoff := retry.DefaultRetry
	backoff.Steps = 100 // a running operation writes its status often
	scope.Check(a.h.t, retry.RetryOnConflict(backoff, func() error {
		app := a.Application()
		for _, change := range changes {
			change(app)
		}
		_, err := a.resource().Update(a.h.t.Context(), Unstructured(a.h.t, app), metav1.UpdateOptions{})
		return err
	}))
}

// Refresh sets the refresh annotation, and waits until Headway has compared the app again.
func (a *App) Refresh() *api.Application {
	a.h.t.Helper()
	a.Update(Annotate(api.AnnotationRefresh, "normal"))
	return a.WaitFor("be refreshed", func(app *api.Application) bool { return app.Annotations[api.AnnotationRefresh] == "" })
}

// DeleteApp deletes the Application, as kubectl does, and does not wait.
func (a *App) DeleteApp() {
	a.h.t.Helper()
	scope.Check(a.h.t, a.resource().Delete(a.h.t.Context(), a.Name, metav1.DeleteOptions{}))
}

// Writes returns what Headway has asked to change in the destination namespace since a mark of
// Cluster.Mark, or, for 0, since the App was made.
func (a *App) Writes(since sandbox.Mark) sandbox.Writes {
	a.h.t.Helper()
	return a.h.Writes(max(since, a.mark)).In(a.Namespace)
}

// Mark returns the present end of the audit log.
func (a *App) Mark() sandbox.Mark { return a.h.Cluster.Mark() }

// Value returns the value of a live ConfigMap that was made by the function ConfigMap, or "" if there is none.
func (a *App) Value(configMap string) string {
	a.h.t.Helper()
	obj := a.Find("ConfigMap/" + configMap)
	if obj == nil {
		return ""
	}
	value, _, _ := unstructured.NestedString(obj.Object, "data", "value")
	return value
}

func (a *App) resource() dynamic.ResourceInterface {
	return a.Dynamic.Resource(Applications).Namespace(a.h.Namespace)
}

// finish shows the app if the test failed, and removes it so that it costs other tests nothing.
func (a *App) finish() {
	t := a.h.t
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	if t.Failed() {
		t.Logf("%s", a.dump(ctx))
	}
	// The app, or its whole cluster, may be gone.
	_, _ = a.resource().Patch(ctx, a.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
	_ = a.resource().Delete(ctx, a.Name, metav1.DeleteOptions{})
}

func (a *App) dump(ctx context.Context) string {
	text := []byte("(gone)\n")
	if obj, err := a.resource().Get(ctx, a.Name, metav1.GetOptions{}); err == nil {
		obj.SetManagedFields(nil)
		text, _ = yaml.Marshal(obj.Object)
	}
	return "Application " + a.Name + ":\n" + string(text[:min(len(text), 12000)]) +
		"Headway's last writes in its namespace:\n" + lastLines(a.Writes(0).String(), "", 30) +
		"Headway's last log lines about it:\n" + lastLines(a.h.Log(), a.Name, 20)
}

func toApplication(t scope.T, obj *unstructured.Unstructured) *api.Application {
	t.Helper()
	app := &api.Application{}
	scope.Check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(obj.Object, app))
	return app
}
