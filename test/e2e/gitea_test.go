package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitea"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

func TestPrivateSourcesOnGitea(t *testing.T) {
	t.Parallel()
	helm := sandboxtest.Program(t, "helm")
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

	home, archive := t.TempDir(), packedChart(t, "web", "1.0.0")
	host.PublishChart(archive)
	scope.Check(t, os.WriteFile(filepath.Join(home, "web.tgz"), archive, 0o600))
	push := exec.CommandContext(t.Context(), helm, "push", "web.tgz", "oci://"+registry, "--plain-http", "--username", gitea.User, "--password", host.Password)
	push.Dir, push.Env = home, []string{"HOME=" + home}
	if out, err := push.CombinedOutput(); err != nil {
		t.Fatalf("helm push: %v\n%s", err, out)
	}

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
