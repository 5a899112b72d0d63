package e2e

import (
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitea"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

func TestPrivateSourcesOnGitea(t *testing.T) {
	t.Parallel()
	host := gitea.Start(t, sandboxtest.Program(t, "gitea"))
	shop, lib := host.Repo("shop"), host.Repo("lib")
	signIn := func(name string, pairs ...string) string {
		return hostSecret(name, append(pairs, "username", gitea.User, "password", host.Password)...)
	}
	registry := host.Host + "/" + gitea.User
	// Nothing is polled, so only Gitea's webhook can bring a commit. The submodule has no Secret.
	h := harness.Start(t, harness.Options{Setup: harness.Documents(
		harness.Settings(map[string]string{"timeout.reconciliation": "0s"}),
		"{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret}, stringData: {webhook.gogs.secret: shared}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-ssh-known-hosts-cm}, data: {ssh_known_hosts: '"+host.KnownHosts+"'}}",
		signIn("http", "url", shop.URL),
		hostSecret("ssh", "url", shop.SSHURL, "sshPrivateKey", host.PrivateKey),
		signIn("charts", "url", host.ChartsURL(), "type", "helm"),
		signIn("registry", "url", registry, "type", "helm", "enableOCI", "true", "insecureOCIForceHttp", "true"),
	)})

	shopDraft, libDraft := h.Git.Repo(t, "shop"), h.Git.Repo(t, "lib")
	pinned := libDraft.Commit(harness.Files{"web.yaml": harness.ConfigMap("web", "submodule")})
	first := shopDraft.Apply(gitserver.Change{
		Write:      harness.Files{"app/web.yaml": harness.ConfigMap("web", "first")},
		Submodules: map[string]gitserver.Submodule{"lib": {URL: "../lib.git", Commit: pinned}},
	})
	shopDraft.Commit(harness.Files{"app/web.yaml": harness.ConfigMap("web", "second")})
	lib.Push(libDraft)
	shop.Push(shopDraft)

	publishWeb(t, host)

	rows := []struct {
		source api.Source
		want   string
	}{
		{api.Source{RepoURL: shop.URL, Path: "app", TargetRevision: "main"}, "second"},
		{api.Source{RepoURL: shop.SSHURL, Path: "app"}, "second"},
		{api.Source{RepoURL: shop.URL, Path: "app", TargetRevision: first[:8]}, "first"},
		{api.Source{RepoURL: shop.URL, Path: "lib"}, "submodule"},
		{api.Source{RepoURL: shop.SSHURL, Path: "lib", TargetRevision: first}, "submodule"},
		{api.Source{RepoURL: host.ChartsURL(), Chart: "web", TargetRevision: "1.x"}, "1.0.0"},
		{api.Source{RepoURL: registry, Chart: "web", TargetRevision: "1.x"}, "1.0.0"},
		{api.Source{RepoURL: "oci://" + registry + "/web", Chart: "web", TargetRevision: "1.0.0"}, "1.0.0"},
	}
	var apps []*harness.App
	for _, row := range rows {
		apps = append(apps, appFromSource(t, h, row.source))
	}
	for i, row := range rows {
		revision := apps[i].WaitSynced().Status.Sync.Revision
		if got := apps[i].Value("web"); got != row.want || strings.HasPrefix(row.source.RepoURL, "oci://") != strings.HasPrefix(revision, "sha256:") {
			t.Errorf("%+v gives %q at %s, want %q", row.source, got, revision, row.want)
		}
	}
	appFromSource(t, h, api.Source{RepoURL: lib.URL, Path: "."}).WaitCondition("", "authentication is required")

	shop.AddWebhook(h.URL+"/api/webhook", "shared")
	third := shopDraft.Commit(harness.Files{"app/web.yaml": harness.ConfigMap("web", "third")})
	shop.Push(shopDraft)
	for _, app := range apps[:2] {
		if app.WaitSyncOf(third); app.Value("web") != "third" {
			t.Errorf("after the push the value is %q", app.Value("web"))
		}
	}
}

func TestTestAndAddDoWhatAnAppWouldOnGitea(t *testing.T) {
	t.Parallel()
	host := gitea.Start(t, sandboxtest.Program(t, "gitea"))
	h := harness.Start(t, harness.Options{})
	admin, shop, draft, registry := h.Admin(), host.Repo("shop"), h.Git.Repo(t, "shop"), host.Host+"/"+gitea.User
	draft.Commit(valueFile("1"))
	shop.Push(draft)
	publishWeb(t, host)
	add := func(address, kind string, more ...string) (added bool, answer string) {
		form := url.Values{"url": {address}, "type": {kind}, "plain-http": {"true"}}
		for pair := range slices.Chunk(more, 2) {
			form.Set(pair[0], pair[1])
		}
		answer = admin.Do(http.MethodPost, "/settings/repositories/add", form).Body
		return savedSecret(h, "url", address) != nil, answer
	}
	right, wrong := []string{"username", gitea.User, "password", host.Password}, []string{"username", gitea.User, "password", "wrong"}

	if added, answer := add(shop.SSHURL, "git", "key", host.PrivateKey); added || !strings.Contains(answer, "known") {
		t.Errorf("an SSH host that is not known: %.3000s", answer)
	}
	admin.Do(http.MethodPost, "/settings/hosts/add?type=ssh", url.Values{"data": {"# a comment\r\n" + host.KnownHosts}})
	if added, _ := add("oci://"+registry+"/absent", "oci", right...); added {
		t.Error("an artifact that does not exist was added")
	}
	for _, row := range []struct {
		address, kind string
		good, bad     []string
	}{
		{shop.URL, "git", right, wrong},
		{shop.SSHURL, "git", []string{"key", host.PrivateKey}, nil},
		{host.ChartsURL(), "helm", right, wrong},
		{registry, "helm-oci", right, wrong},
		{"oci://" + registry + "/web", "oci", right, wrong},
	} {
		if added, _ := add(row.address, row.kind, row.bad...); added {
			t.Errorf("%s was added with the wrong credentials", row.address)
		}
		if added, answer := add(row.address, row.kind, row.good...); !added {
			t.Errorf("%s was not added: %.3000s", row.address, answer)
		}
		wantAnswer(t, admin, http.MethodPost, "/settings/repositories/check", url.Values{"url": {row.address}}, http.StatusSeeOther)
	}
	appFromSource(t, h, api.Source{RepoURL: registry, Chart: "web", TargetRevision: "1.x"}).WaitSynced()

	listing := faultproxy.Start(t, "http://"+host.Host, nil)
	var posts atomic.Int32 // The first lists the refs.
	listing.Fail(func(r faultproxy.Request) bool { return r.Method == http.MethodPost && posts.Add(1) > 1 }, http.StatusForbidden)
	if added, answer := add(listing.Via(shop.URL), "git", right...); added || !strings.Contains(answer, "refuses a download") {
		t.Errorf("a host that only lists its refs: %.3000s", answer)
	}
}

// publishWeb puts the chart web in the chart repository and in the registry.
func publishWeb(t *testing.T, host *gitea.Server) {
	t.Helper()
	home, archive := t.TempDir(), packedChart(t, "web", "1.0.0")
	host.PublishChart(archive)
	scope.Check(t, os.WriteFile(filepath.Join(home, "web.tgz"), archive, 0o600))
	push := exec.CommandContext(t.Context(), sandboxtest.Program(t, "helm"),
		"push", "web.tgz", "oci://"+host.Host+"/"+gitea.User, "--plain-http", "--username", gitea.User, "--password", host.Password)
	push.Dir, push.Env = home, []string{"HOME=" + home}
	if out, err := push.CombinedOutput(); err != nil {
		t.Fatalf("helm push: %v\n%s", err, out)
	}
}
