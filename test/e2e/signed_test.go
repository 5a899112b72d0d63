package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/ProtonMail/go-crypto/openpgp"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/scope"
)

// signing is a Headway whose project "signed" accepts the key good. It knows the key known too.
type signing struct {
	*harness.Headway
	t           *testing.T
	good, known *openpgp.Entity
}

func startSigning(t *testing.T, demand string) signing {
	t.Helper()
	good, goodText := newSigner(t)
	known, knownText := newSigner(t)
	return signing{harness.Start(t, harness.Options{Setup: harness.Documents(
		fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: argocd-gpg-keys-cm}, data: {%q: %q, %q: %q}}", good.PrimaryKey.KeyIdString(), goodText, known.PrimaryKey.KeyIdString(), knownText),
		`{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: signed}, spec: {sourceRepos: ["*"], destinations: [{server: "*", namespace: "*"}], `+
			strings.ReplaceAll(demand, "KEY", `"`+good.PrimaryKey.KeyIdString()+`"`)+"}}",
	)}), t, good, known}
}

func inSigned(app *api.Application) { app.Spec.Project = "signed" }

func (s signing) signature(key *openpgp.Entity, payload string) string {
	var text strings.Builder
	scope.Check(s.t, openpgp.ArmoredDetachSign(&text, key, strings.NewReader(payload), nil))
	return text.String()
}

// sign replaces the head of a repository with the same commit, signed. tamper changes its message afterwards.
func (s signing) sign(repo *gitserver.Repo, key *openpgp.Entity, tamper string) string {
	payload := repo.Git("cat-file", "commit", repo.Head()) + "\n"
	headers, message, _ := strings.Cut(payload, "\n\n")
	hash := repo.WriteObject("commit", headers+"\ngpgsig "+strings.ReplaceAll(s.signature(key, payload), "\n", "\n ")+"\n\n"+message+tamper)
	repo.Reset(hash)
	return hash
}

func (s signing) commit(app *harness.App, value string, key *openpgp.Entity) string {
	hash := app.Repo.Apply(gitserver.Change{Message: value, Write: harness.Files{"a.yaml": harness.ConfigMap("a", value)}})
	if key != nil {
		hash = s.sign(app.Repo, key, "")
	}
	s.Webhook(app.Repo.URL)
	return hash
}

func TestOnlySignedCommitsAreSynced(t *testing.T) {
	t.Parallel()
	s := startSigning(t, "signatureKeys: [{keyID: KEY}]")
	app := s.NewApp(oneConfigMap(), harness.AutoSync, inSigned)
	unsigned := app.Repo.Head()
	app.WaitCondition(api.ComparisonError, "GIT/GPG: Failed verifying revision "+unsigned, "unsigned (key_id=)")
	stranger, _ := newSigner(t)
	s.commit(app, "2", stranger)
	app.WaitCondition(api.ComparisonError, "not in keyring (key_id="+stranger.PrimaryKey.KeyIdString())
	s.commit(app, "3", s.known)
	app.WaitCondition(api.ComparisonError, "unallowed key")
	app.Repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "4")})
	s.sign(app.Repo, s.good, "and more\n")
	s.Webhook(app.Repo.URL)
	app.WaitCondition(api.ComparisonError, "bad signature")
	if op := app.Sync(); op.Phase != api.Error || app.Exists("ConfigMap/a") {
		t.Fatalf("a commit that is not well signed was synced\n%s", op.Timeline())
	}
	app.WaitSyncOf(s.commit(app, "good", s.good))

	app.Update(func(a *api.Application) { a.Spec.SyncPolicy = nil })
	other := s.Git.Repo(t, "other")
	other.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "other")})
	for name, route := range map[string]harness.SyncOption{
		"an earlier commit": func(op *api.Operation) { op.Sync.Revision = unsigned },
		"a retry": func(op *api.Operation) {
			op.Sync.Revision, op.Retry = unsigned, api.Retry{Limit: 1, Backoff: &api.Backoff{Duration: "1s"}}
		},
		"local manifests": func(op *api.Operation) { op.Sync.Manifests = []string{harness.ConfigMap("a", "local")} },
		"another source":  func(op *api.Operation) { op.Sync.Source = &api.Source{RepoURL: other.URL, Path: "."} },
	} {
		if op := app.Sync(route); op.Phase == api.Succeeded || !strings.Contains(op.Message, "signed") || app.Value("a") != "good" {
			t.Errorf("%s was synced\n%s", name, op.Timeline())
		}
	}
	local := s.Admin().Do(http.MethodPost, app.Route("/sync"), map[string]any{"manifests": []string{harness.ConfigMap("a", "local")}})
	if !strings.Contains(local.Body, "Cannot use local manifests") {
		t.Errorf("local manifests get %d %s", local.Code, local.Body)
	}
	app.Update(func(a *api.Application) {
		a.Spec.Source, a.Spec.Sources = nil, []api.Source{*a.Spec.Source, {RepoURL: other.URL, Ref: "values"}}
	})
	app.WaitCondition(api.ComparisonError, "source 2 of 2: Failed verifying")

	set := s.NewSet(appDirectories("1", "a"), `generators: [{git: {repoURL: __REPO__, directories: [{path: "apps/*"}]}}]
template: {metadata: {name: "__APP__-{{path.basename}}"}, spec: {project: signed, source: {repoURL: __REPO__, path: "{{path}}"}, destination: {name: in-cluster, namespace: __APP__}}}`)
	set.WaitCondition(api.ErrorOccurred, true, "unsigned")
	s.sign(set.Repo, s.good, "")
	s.Webhook(set.Repo.URL)
	set.WaitApps("a")
}

func TestSignedTagVouchesForItsCommitAndRollbackIsChecked(t *testing.T) {
	t.Parallel()
	s := startSigning(t, `sourceIntegrity: {git: {policies: [{repos: [{url: "*"}], gpg: {mode: head, keys: [KEY]}}]}}`)
	app := s.SyncedApp(oneConfigMap())
	tag := func(name string, key *openpgp.Entity) {
		text := fmt.Sprintf("object %s\ntype commit\ntag %s\ntagger release <release@example.com> 1700000000 +0000\n\nrelease\n", app.Repo.Head(), name)
		if key != nil {
			text += s.signature(key, text) + "\n"
		}
		app.Repo.Git("update-ref", "refs/tags/"+name, app.Repo.WriteObject("tag", text))
		s.Webhook(app.Repo.URL)
	}
	s.commit(app, "2", nil)
	app.Refresh() // Headway has the commit before it needs the tag.
	tag("1.0.0", s.good)
	app.Update(inSigned, func(a *api.Application) { a.Spec.Source.TargetRevision = "1.*" })
	app.MustSync()
	s.commit(app, "3", nil)
	tag("1.1.0", s.good)
	app.Refresh()
	app.MustSync()
	s.commit(app, "4", s.good)
	tag("1.2.0", nil)
	app.WaitCondition(api.ComparisonError, "Failed verifying revision 1.2.0 by", "unsigned")

	history := app.Application().Status.History
	if op := app.Request("/rollback", map[string]any{"id": history[1].ID}); op.Phase != api.Succeeded || app.Value("a") != "2" {
		t.Errorf("the rollback to a signed tag failed\n%s", op.Timeline())
	}
	if op := app.Request("/rollback", map[string]any{"id": history[0].ID}); op.Phase == api.Succeeded || app.Value("a") != "2" {
		t.Errorf("the rollback to an unsigned commit went through\n%s", op.Timeline())
	}
}

func TestStrictModeChecksTheHistoryBackToASeal(t *testing.T) {
	t.Parallel()
	s := startSigning(t, `sourceIntegrity: {git: {policies: [{repos: [{url: "*"}], gpg: {mode: strict, keys: [KEY]}}]}}`)
	app := s.NewApp(oneConfigMap(), harness.AutoSync, inSigned)
	first := app.Repo.Head()
	untrusted := s.commit(app, "Argocd-gpg-seal: by a key that the project does not name", s.known)
	s.commit(app, "3", s.good)
	app.WaitCondition(api.ComparisonError, first, untrusted)
	s.commit(app, "Argocd-gpg-seal: all is well", s.good)
	app.WaitSyncOf(s.commit(app, "5", s.good))
	hidden := app.Repo.Commit(harness.Files{"b.yaml": harness.ConfigMap("b", "1")})
	s.commit(app, "7", s.good)
	if message := app.WaitCondition(api.ComparisonError, hidden); strings.Contains(message, first) || app.Exists("ConfigMap/b") {
		t.Errorf("the condition is %q, or the commit was synced", message)
	}
}
