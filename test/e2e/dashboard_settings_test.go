package e2e

import (
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"testing"

	"k8s.io/client-go/util/cert"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/api"
	"headway/test/e2e/browser"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
	"headway/views"
)

// fill sets fields of the open dialog, given as names and values.
func fill(tab *browser.Tab, pairs ...string) {
	for pair := range slices.Chunk(pairs, 2) {
		tab.Fill("#dialog [name="+pair[0]+"]", pair[1])
	}
}

// savedSecret returns the data of the Secret that has this value under a key, or nil.
func savedSecret(h *harness.Headway, key, value string) map[string][]byte {
	for _, obj := range h.Kube.List("Secret") {
		var secret corev1.Secret
		if h.Kube.Read("Secret/"+obj.GetName(), &secret); string(secret.Data[key]) == value {
			return secret.Data
		}
	}
	return nil
}

func TestBrowserKeepsRepositoriesAndTheirTestsTrue(t *testing.T) {
	browserTest(t)
	host := gitserver.Start(t, gitserver.Options{Username: "git", Password: "right", TLS: true})
	repo := host.Repo(t, "private")
	repo.Commit(valueFile("1"))
	h := harness.Start(t, harness.Options{Setup: openProject("shop")})
	bystander := h.SyncedApp(valueFile("1"), func(app *api.Application) { app.Spec.Project = "shop" })
	tab := adminTab(t, h, "/settings/hosts")
	tab.Expect("status of 400")
	tab.Expect("status of 503")
	tab.Click("#add-authority")
	fill(tab, "host", "127.0.0.1", "data", string(host.CA))
	submitDialog(tab)
	tab.See("#certificates tr", "127.0.0.1")

	tab.Click(".tabs a", "Repositories")
	tab.Click("#add-repository")
	for address, refusal := range map[string]string{"not a url": "cannot be used", "htps://127.0.0.1/x.git": "cannot be used", "user:" + secretMarker + "@127.0.0.1/x.git": "own fields"} {
		fill(tab, "url", address)
		tab.Eval(`document.querySelector("#dialog-error").replaceChildren()`)
		tab.Click("#submit")
		tab.See("#dialog-error", refusal)
		if savedSecret(h, "url", address) != nil || strings.Contains(h.Admin().Get("/api/v1/audit")+h.Log(), address) {
			t.Errorf("%q was saved or recorded", address)
		}
	}
	fill(tab, "url", repo.URL, "username", "git", "password", "wrong")
	tab.Click("#submit")
	tab.See("#dialog-error", "nothing was saved")
	tab.Click("[name=untested]")
	submitDialog(tab)
	row := "#repository-" + views.Key(repo.URL)
	tab.Click(row+" button", "Test")
	tab.See(row+".bad", "authentication")
	tab.See("nav .badge", "1")

	app := h.Create(h.Application(sandboxtest.UniqueName(t), repo.URL, harness.AutoSync, harness.SyncOptions("CreateNamespace=true")))
	tab.Click(row+" a", "Edit")
	fill(tab, "password", "right")
	submitDialog(tab)
	app.WaitFor("sync", harness.Settled)
	tab.Gone("nav .badge")
	tab.Click(row+" a", "Edit")
	tab.Click("summary", "Name and connection")
	fill(tab, "name", "renamed")
	submitDialog(tab)
	if saved := savedSecret(h, "url", repo.URL); string(saved["name"]) != "renamed" || string(saved["password"]) != "right" {
		t.Errorf("after an edit of the name, the Secret has %q", saved)
	}

	tab.Click("#add-template")
	fill(tab, "url", host.URL, "username", "git", "password", "right")
	submitDialog(tab)
	tab.Click("#templates a", "Remove")
	submitDialog(tab)
	tab.Gone("#templates")

	tab.Click("#add-repository")
	fill(tab, "url", "http://127.0.0.1:1/{team/x.git", "project", "shop")
	tab.Click("[name=untested]")
	submitDialog(tab)
	tab.See("tr", "{team")
	if now := bystander.Refresh(); len(now.Status.Conditions) > 0 || now.Status.Sync.Status != api.Synced {
		t.Errorf("a URL with a brace has stopped another app: %+v", now.Status.Conditions)
	}
}

func TestBrowserTestsAPublicChartRepositoryAndAnOpenRegistry(t *testing.T) {
	browserTest(t)
	h, archive := harness.Start(t, harness.Options{}), packedChart(t, "web", "1.0.0")
	host := serveHost(t, func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case r.URL.Path == "/index.yaml":
			_, _ = io.WriteString(w, "{apiVersion: v1, entries: {web: [{name: web, version: 1.0.0, urls: [web.tgz]}]}}")
		case r.URL.Path == "/web.tgz":
			_, _ = w.Write(archive)
		case r.URL.Path == "/v2/":
		case strings.HasPrefix(r.URL.Path, "/v2/") && password != "right":
			w.Header().Set("WWW-Authenticate", `Basic realm="charts"`)
			w.WriteHeader(http.StatusUnauthorized)
		default:
			http.NotFound(w, r)
		}
	})
	appFromSource(t, h, api.Source{RepoURL: host, Chart: "web", TargetRevision: "1.0.0"}).WaitSynced()
	tab := adminTab(t, h, "/settings/repositories")
	tab.Expect("status of 400")
	tab.Click("tr button", "Test")
	tab.See("#toasts", "Connected to "+host)

	registry := strings.TrimPrefix(host, "http://") + "/team"
	tab.Click("#add-repository")
	fill(tab, "url", registry, "type", "helm-oci", "username", "ci", "password", "wrong")
	tab.Click("summary", "Name and connection")
	tab.Click("[name=plain-http]")
	tab.Click("#submit")
	tab.See("#dialog-error", "nothing was saved")
	fill(tab, "password", "right")
	submitDialog(tab)
	if saved := savedSecret(h, "url", registry); string(saved["password"]) != "right" || string(saved["enableOCI"]) != "true" {
		t.Errorf("the Secret has %q", saved)
	}
}

func TestBrowserManagesProjectsAndShowsTheirFaults(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{Setup: harness.Settings(map[string]string{"globalProjects": "- {projectName: base, labelSelector: {}}"})})
	h.Admin()
	project := "apiVersion: argoproj.io/v1alpha1\nkind: AppProject\nmetadata: {name: %s}\nspec: %s"
	h.Kube.Apply(fmt.Sprintf(project, "base", "{sourceRepos: ['https://git.example.com/inherited.git']}"))
	tab := adminTab(t, h, "/settings/projects")
	tab.Expect("status of 400")
	for spec, reason := range map[string]string{
		"{syncWindows: [{kind: deny, schedule: '0 25 * * *', duration: 1h, applications: ['*']}]}": "sync window cannot be read",
		"{sourceRepos: ['https://{team']}":                       "{team",
		"{roles: [{name: ci, policies: ['p, proj:broken:ci']}]}": "policy",
	} {
		h.Kube.Apply(fmt.Sprintf(project, "broken", spec))
		tab.See("#project-broken", "Broken", reason)
		awaitShown(h, h.Admin(), "/system", "Project broken", reason)
	}

	tab.Click("#add-project")
	fill(tab, "name", "shop", "sources", "*", "destinations", "name=in-cluster namespace=shop-*")
	submitDialog(tab)
	tab.See("#project-shop", "Inherits from", "inherited.git", "shop-* in in-cluster")
	tab.Click("#project-shop a", "Add a sync window")
	fill(tab, "schedule", "0 25 * * *", "duration", "1m")
	tab.Click("#submit")
	tab.See("#dialog-error", "25")
	fill(tab, "schedule", "0 3 29 2 *")
	submitDialog(tab)
	tab.See("#project-shop", "deny for 1m", "Opens")
	tab.Click("#project-shop a", "Add a role")
	fill(tab, "name", "ci", "policies", "applications, sync, shop/*, allow")
	submitDialog(tab)
	tab.Click("#project-shop a", "Make a token")
	tab.Click("#submit")
	tab.See("#token")
	role := h.Anonymous()
	role.Token = tab.Eval(`document.querySelector("#token").textContent`)
	wantAnswer(t, role, http.MethodGet, "/api/v1/projects/shop", nil, http.StatusOK)
	tab.Click("#dialog [data-close]", "Close")

	tab.Click(`#project-shop a[href*="/edit"]`)
	fill(tab, "description", "The shop")
	submitDialog(tab)
	var saved api.AppProject
	h.Kube.Read("AppProject/shop", &saved)
	if spec := saved.Spec; spec.Description != "The shop" || len(spec.SourceRepos) != 1 || len(spec.SyncWindows) != 1 ||
		spec.Roles[0].Policies[0] != "p, proj:shop:ci, applications, sync, shop/*, allow" || len(spec.Roles[0].JWTTokens) != 1 {
		t.Errorf("the project is %+v", spec)
	}
	tab.Click("#project-shop a", "Remove")
	submitDialog(tab)
	h.Kube.WaitGone("AppProject/shop")

	owner := h.SyncedApp(harness.Files{"p.yaml": fmt.Sprintf(project, "from-git, namespace: "+h.Namespace, "{}")})
	tab.Click(`#project-from-git a[href*="/edit"]`)
	tab.See("#dialog .notice", "The app "+owner.Name+" declares this in git")
}

func TestBrowserManagesClusters(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{})
	proxy, via := sandboxtest.Proxy(t, h.Cluster.Config)
	tab := adminTab(t, h, "/settings/clusters")
	tab.Expect("status of 400")
	tab.Expect("status of 503")
	tab.Click("#add-cluster")
	fill(tab, "server", via.Host, "name", "edge", "token", via.BearerToken)
	tab.Click("#submit")
	tab.See("#dialog-error", "nothing was saved", "certificate")
	fill(tab, "ca", string(via.CAData))
	submitDialog(tab)
	app := h.SyncedApp(valueFile("1"), onCluster("edge"))

	row := `tr:has([href$="` + via.Host[strings.LastIndex(via.Host, ":")+1:] + `"]) `
	tab.Click(row+"a", "Edit")
	tab.Click("summary", "Namespaces and labels")
	fill(tab, "labels", "tier=edge")
	submitDialog(tab)
	awaitShown(h, h.Admin(), "/api/v1/clusters", `"tier":"edge"`)
	app.MustSync()

	tab.Click(row+"button", "Test")
	tab.See("#toasts", "Connected to "+via.Host, "Kubernetes")
	proxy.Cut(faultproxy.All)
	tab.Click(row+"button", "Test")
	tab.See("#toasts .bad", "Cannot connect")
	proxy.Heal()
	tab.Click(row+"a", "Remove")
	tab.See("#dialog", "1 app")
	submitDialog(tab)
	if savedSecret(h, "server", via.Host) != nil || !app.Exists("ConfigMap/a") {
		t.Error("the cluster's Secret is still there, or an object in it has gone")
	}
}

func TestBrowserManagesOnesOwnAccount(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{Setup: harness.Accounts(t, "p, ada, applications, sync, shop/*, allow", nil, "ada", "bob")})
	admin := tabOf(t, h, "admin", "/settings/accounts?user=ada")
	admin.See("tr", "bob", "apiKey")
	admin.See("#permissions tr", "Allow", "applications", "sync", "shop/*")

	tab := tabOf(t, h, "ada", "/settings/accounts")
	tab.Expect("status of 40")
	tab.Gone("tr", "bob")
	tab.Click("tr a", "Make a token")
	fill(tab, "id", "laptop")
	tab.Click("#submit")
	tab.See("#token")
	script := h.Anonymous()
	script.Token = tab.Eval(`document.querySelector("#token").textContent`)
	wantAnswer(t, script, http.MethodGet, "/api/v1/applications", nil, http.StatusOK)
	tab.Click("#dialog [data-close]", "Close")
	tab.Click(".token a", "Revoke")
	submitDialog(tab)
	tab.Gone(".token")
	wantAnswer(t, script, http.MethodGet, "/api/v1/applications", nil, http.StatusUnauthorized)

	tab.Click("tr a", "Set the password")
	fill(tab, "current", harness.AccountPassword, "password", "a new password", "again", "a typo")
	tab.Click("#submit")
	tab.See("#dialog-error", "differ")
	fill(tab, "again", "a new password")
	tab.Click("#submit")
	tab.See("button", "Sign in")
	h.SignIn("ada", "a new password")
}

const linkedFiles = `apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop}
spec:
  rules: [{host: shop.example.com, http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata: {labels: {app: db}}
    spec: {containers: [{name: db, image: "db:{{ .Values.tag }}"}]}
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
`

func TestBrowserKeepsWhatWasTypedAndShowsAnAppsLinksAndClaims(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{Setup: harness.Settings(map[string]string{
		"application.links": "- {title: Graphs, url: 'https://graphs.example.com/{{.app.metadata.name}}'}",
	})})
	name := sandboxtest.UniqueName(t)
	repo := h.Git.Repo(t, name)
	repo.Commit(shopChart(harness.Files{"more.yaml": linkedFiles}))
	tab := adminTab(t, h, "/new")
	for field, value := range map[string]string{"name": name, "repository": repo.URL, "namespace": name} {
		tab.Fill("#main [name="+field+"]", value)
	}
	tab.Click("[name=automated]")
	tab.Click("summary", "Helm parameters")
	tab.Click("#show-settable")
	tab.See("#settable", "tag=1.0", "replicas=1")
	tab.Fill("[name=parameters]", "tag=7.0")
	tab.Click("#as-yaml")
	tab.See("[name=manifest]")
	tab.Fill("[name=manifest]", strings.Replace(tab.Eval(`document.querySelector("[name=manifest]").value`), "metadata:\n",
		"metadata:\n  annotations: {link.argocd.argoproj.io/runbook: 'Runbook|https://wiki.example.com/shop', link.argocd.argoproj.io/bad: 'javascript:alert(1)'}\n", 1))
	tab.Click("#as-form")
	tab.Until("keep the parameter", `document.querySelector("[name=parameters]")?.value === "tag=7.0"`)
	tab.Click("#review")
	tab.Click("#submit")

	tab.See("#images", "shop:7.0", "db:7.0")
	for _, address := range []string{"http://shop.example.com", "https://wiki.example.com/shop", "https://graphs.example.com/" + name} {
		tab.See(`.facts a[href^="` + address + `"]`)
	}
	tab.Gone(".facts", "javascript")
	h.App(name, name).WaitExists("PersistentVolumeClaim/data-db-0")
	tab.See(`li:has(> * > .card[title^="StatefulSet"], > .card[title^="StatefulSet"]) .card[title^="PersistentVolumeClaim"]`)
}

func TestBrowserSavesEveryKindOfCredential(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{})
	certificate, key, err := cert.GenerateSelfSignedCertKey("client", nil, nil)
	scope.Check(t, err)
	tab := adminTab(t, h, "/settings/repositories")
	type field struct{ name, key, value string }
	for i, fields := range [][]field{
		{
			{"app-id", "githubAppID", "12"}, {"installation-id", "githubAppInstallationID", "34"},
			{"enterprise", "githubAppEnterpriseBaseUrl", "http://127.0.0.1:1/api/v3"}, {"app-key", "githubAppPrivateKey", string(key)},
		},
		{{"google-key", "gcpServiceAccountKey", `{"type": "service_account"}`}},
		{
			{"azure-tenant", "azureServicePrincipalTenantId", "tenant"}, {"azure-client", "azureServicePrincipalClientId", "client"},
			{"azure-secret", "azureServicePrincipalClientSecret", secretMarker},
		},
		{{"certificate", "tlsClientCertData", string(certificate)}, {"certificate-key", "tlsClientCertKey", string(key)}},
		{{"bearer", "bearerToken", secretMarker}},
	} {
		address := fmt.Sprintf("https://127.0.0.1:1/team/%d.git", i)
		tab.Click("#add-repository")
		fill(tab, "url", address)
		tab.Eval(`document.querySelectorAll("#dialog details").forEach(group => group.open = true)`)
		for _, f := range fields {
			fill(tab, f.name, f.value)
		}
		tab.Click("[name=untested]")
		submitDialog(tab)
		tab.See("#repository-" + views.Key(address))
		for _, f := range fields {
			if got := string(savedSecret(h, "url", address)[f.key]); got != f.value {
				t.Errorf("the field %s was saved in %s as %q, want %q", f.name, f.key, got, f.value)
			}
		}
	}
	if page := h.Admin().Get("/settings/repositories"); strings.Contains(page, secretMarker) || strings.Contains(page, "PRIVATE KEY") {
		t.Error("the page shows a credential")
	}
}
