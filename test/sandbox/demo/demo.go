// Package demo is a small shop's worth of apps on the sandbox, some of them in trouble. It is what
// `make demo` shows, and what screenshots are taken of.
package demo

import (
	"embed"
	"io/fs"
	"net/http"
	"net/url"
	"strings"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/receiver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

var (
	//go:embed repos
	repos embed.FS
	//go:embed set.yaml
	set string
	//go:embed notifications.yaml
	notifications string
)

// World is the demo, running.
type World struct {
	*harness.Headway
	// Repo holds a directory for each app but the partner's.
	Repo *gitserver.Repo

	// Storefront is Synced and Healthy, with hooks and waves. It is synced by hand.
	Storefront *harness.App
	// Checkout is in a sync that waits for an image that does not exist.
	Checkout *harness.App
	// OrdersDB has a change to its StatefulSet that the API server rejects.
	OrdersDB *harness.App
	// Reports is being deleted, and a finalizer blocks that.
	Reports *harness.App
	// CatalogImport has Jobs that each sync replaces, in waves.
	CatalogImport *harness.App
	// Search has had a bad release, and has been rolled back automatically.
	Search *harness.App
	// Inbox gets the notifications.
	Inbox *receiver.Receiver
	// The partner's apps are on the git host, and ImageCache on the cluster, that SetFault breaks.
	PartnerFeed, PartnerPrices, ImageCache *harness.App

	t                 scope.T
	partnerHost, edge *faultproxy.Proxy
	partnerURL        string
}

// Start runs a cluster of its own, Headway and the apps until t ends. It returns once each app is
// in the state that World describes. The set "platform" makes three more apps.
func Start(t scope.T) *World {
	t.Helper()
	cluster := sandboxtest.Private(t, sandbox.Options{})
	control := sandboxtest.Connect(t, cluster.Config).CreateNamespace("argocd")
	w := &World{Headway: harness.Start(t, harness.Options{Cluster: cluster, Namespace: control.Namespace}), t: t}
	w.Repo = w.Git.Repo(t, "shop/deploy")
	w.Repo.Apply(gitserver.Change{Message: "Add the shop's services", Write: w.files("deploy")})
	w.addFaultyRemotes()
	w.Inbox = receiver.Start(t)
	w.Kube.Apply(strings.ReplaceAll(notifications, "RECEIVER_URL", w.Inbox.URL))

	w.Storefront = w.add("storefront", "web")
	w.Checkout = w.add("checkout", "payments", harness.SelfHeal)
	w.OrdersDB = w.add("orders-db", "payments", harness.AutoSync)
	w.Reports = w.add("reports", "data", harness.AutoSync)
	w.Search = w.add("search", "web", harness.AutoSync, harness.Annotate(api.AnnotationAutoRollback, "10s"))
	w.CatalogImport = w.add("catalog-import", "data")
	w.ImageCache = w.add("image-cache", "web", harness.SelfHeal, func(app *api.Application) {
		app.Spec.Destination.Server, app.Spec.Destination.Name = "", edgeCluster
	})
	w.PartnerFeed, w.PartnerPrices = w.addPartner("feed"), w.addPartner("prices")
	w.Kube.Apply(strings.ReplaceAll(set, "REPO_URL", w.Repo.URL))
	for _, app := range []*harness.App{w.Storefront, w.CatalogImport} {
		app.WaitStatus(api.OutOfSync)
		app.Call(http.MethodPost, "/sync", struct{}{}, nil)
	}

	w.causeTrouble()
	for _, app := range []*harness.App{w.Storefront, w.CatalogImport, w.ImageCache, w.PartnerFeed, w.PartnerPrices, w.App("gateway", "gateway")} {
		app.WaitSynced()
	}
	w.Search.WaitCondition(api.SyncHeldWarning)
	w.proposeChange()
	return w
}

// Branch is that of Repo which has a plan worth looking at.
const Branch = "storefront-4.13"

func (w *World) proposeChange() {
	files, edited := w.files("deploy"), gitserver.Files{}
	for _, edit := range [][3]string{
		{"storefront/kustomization.yaml", "newTag: 4.12.0", "newTag: 4.13.0"},
		{"storefront/cache.yaml", "app: cache", "app: valkey"},
	} {
		edited[edit[0]] = strings.ReplaceAll(files[edit[0]], edit[1], edit[2])
	}
	w.Repo.Branch(Branch).Apply(gitserver.Change{Message: "Release storefront 4.13, and retire the log shipper", Write: edited, Remove: []string{"platform/log-shipper"}})
}

func (w *World) files(repo string) gitserver.Files {
	dir, err := fs.Sub(repos, "repos/"+repo)
	scope.Check(w.t, err)
	return gitserver.ReadFS(w.t, dir)
}

func (w *World) add(name, team string, options ...harness.AppOption) *harness.App {
	common := []harness.AppOption{
		harness.Path(name), harness.Cascade, harness.SyncOptions("CreateNamespace=true"),
		func(app *api.Application) { app.Labels = map[string]string{"team": team} },
	}
	return w.Create(w.Application(name, w.Repo.URL, append(common, options...)...))
}

func (w *World) addPartner(directory string) *harness.App {
	return w.add("partner-"+directory, "data", harness.SelfHeal, func(app *api.Application) {
		app.Spec.Source.RepoURL, app.Spec.Source.Path = w.partnerURL, directory
	})
}

func (w *World) causeTrouble() {
	w.Reports.WaitSynced()
	w.Reports.DeleteApp()
	w.OrdersDB.WaitSynced()
	w.Checkout.WaitSynced()
	w.Search.WaitFor("know a healthy release", func(app *api.Application) bool {
		return strings.Contains(app.Annotations[api.AnnotationReleaseHealth], "healthySince")
	})
	w.Edit("Release search 3.2.0", "search/search.yaml", "search:3.1.0", "search:3.2.0-missing")
	w.Edit("Give the orders database more room", "orders-db/statefulset.yaml", "storage: 1Gi", "storage: 2Gi")
	w.Edit("Release checkout 2.8.0", "checkout/values.yaml", "tag: 2.7.4", "tag: 2.8.0-missing")

	w.OrdersDB.WaitOperation("fail", func(state *api.OperationState) bool { return state.Phase == api.Failed })
	w.Checkout.WaitMessage("2.8.0-missing")
	w.Reports.WaitFor("name what blocks its deletion", func(app *api.Application) bool {
		return strings.Contains(app.Status.OperationState.Message, "backup.example.com")
	})
}

// Edit commits the replacement of a text in one file of Repo, and sends the webhook.
func (w *World) Edit(message, file, from, to string) (commit string) {
	w.t.Helper()
	content := w.Repo.Git("show", "main:"+file) + "\n"
	if !strings.Contains(content, from) {
		w.t.Fatalf("%s does not hold %q", file, from)
	}
	commit = w.Repo.Apply(gitserver.Change{Message: message, Write: gitserver.Files{file: strings.ReplaceAll(content, from, to)}})
	w.Webhook(w.Repo.URL)
	return commit
}

// PlanPath is the page with the plan of Branch.
func (w *World) PlanPath() string {
	return "/plan?" + url.Values{"repo": {w.Repo.URL}, "revision": {Branch}}.Encode()
}
