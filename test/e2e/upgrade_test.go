package e2e

import (
	"database/sql"
	"encoding/json"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"golang.org/x/crypto/bcrypt"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// The names and claims here are what the first release left behind, so they are spelt out and never change.
func TestDataDirectoryAndTokensOfTheFirstReleaseStillWork(t *testing.T) {
	t.Parallel()
	const key = "the key of an observer"
	h := harness.Start(t, harness.Options{Stopped: true, Flags: []string{"--observe"}, Setup: harness.Settings(map[string]string{"accounts.admin": "apiKey"})})
	hash, err := bcrypt.GenerateFromPassword([]byte(harness.AccountPassword), bcrypt.MinCost)
	scope.Check(t, err)
	access, err := json.Marshal(map[string][]byte{"server.secretkey": []byte(key), "admin.password": hash, "admin.tokens": []byte(`[{"iat":1767225600,"id":"ci"}]`)})
	scope.Check(t, err)
	scope.Check(t, os.MkdirAll(h.DataDir, 0o700))
	scope.Check(t, os.WriteFile(filepath.Join(h.DataDir, "access.json"), access, 0o600))
	history, err := os.ReadFile("../../store/testdata/format1.sql")
	scope.Check(t, err)
	restoreHistory(t, h, string(history))

	h.Start()
	h.As("admin")
	for _, tt := range []struct {
		subject, id string
		want        int
	}{{"admin:apiKey", "ci", http.StatusOK}, {"admin:login", "open", http.StatusOK}, {"admin:login", "ended", http.StatusUnauthorized}} {
		client := h.Anonymous()
		client.Token, err = jwt.NewWithClaims(jwt.SigningMethodHS256, jwt.MapClaims{"iss": "argocd", "sub": tt.subject, "jti": tt.id, "iat": 1767225600}).SignedString([]byte(key))
		scope.Check(t, err)
		wantAnswer(t, client, http.MethodGet, "/api/v1/operations/op-1", nil, tt.want)
		if tt.want == http.StatusOK {
			awaitShown(h, client, "/changes?operation=op-2", "has no diffs")
		}
	}
}

// The samples were written by the first release. Only what differs from run to run has been replaced, by names such as __GIT__.
func TestAHoldAndARunningHookOfTheFirstReleaseAreCarriedOn(t *testing.T) {
	t.Parallel()
	// The namespaces' names are in the samples' digests, so they cannot be unique ones.
	h := harness.Start(t, harness.Options{Stopped: true, Cluster: sandboxtest.Private(t, sandbox.Options{})})
	harness.InstallCRDs(t, h.Kube)
	samples, files := gitserver.ReadDir(t, "testdata/format1"), gitserver.ReadDir(t, "testdata/format1/repository")
	newApp := func(name string) *harness.App {
		h.Kube.CreateNamespace(name)
		app := h.App(name, name)
		app.Repo = h.Git.Repo(t, name)
		return app
	}
	held, hook := newApp("format1-held"), newApp("format1-hook")
	good := held.Repo.Commit(harness.Files{"a.yaml": files["a.yaml"]})
	bad := held.Repo.Commit(harness.Files{"a.yaml": strings.Replace(files["a.yaml"], `"1"`, `"2"`, 1)})
	h.Kube.Apply(samples["objects.yaml"])
	job := hook.UID("Job/migrate")
	fill := strings.NewReplacer(
		"__GIT__", h.Git.URL, "__NAMESPACE__", h.Namespace, "__GOOD__", good, "__BAD__", bad, "__HOOK__", hook.Repo.Commit(files),
		"__JOB_UID__", string(job), "__DEADLINE__", time.Now().Add(time.Hour).UTC().Format(time.RFC3339),
	)
	h.Kube.Apply(fill.Replace(samples["applications.yaml"]))
	restoreHistory(t, h, fill.Replace(samples["history.sql"]))
	running := harness.OperationOf(hook.Application()).ID()
	h.Start()

	hook.WaitRecord("be resumed", func(op *model.Operation) bool { return op.Wait != nil })
	hook.Finish("migrate", kubelet.Succeed)
	hook.WaitSynced()
	if history := hook.History(); len(history) != 1 || history[0].ID != running || hook.UID("Job/migrate") != job || len(hook.Runs()) > 0 || hook.Value("a") != "1" {
		t.Errorf("the sync was not carried on with the hook that ran: history %+v, Jobs created %v", history, hook.Runs())
	}

	held.Commit(harness.Files{"README.md": "No manifest changes."})
	held.WaitStatus(api.OutOfSync)
	held.Refresh()
	if held.WaitCondition(api.SyncHeldWarning, "rollback"); held.Value("a") != "1" || len(held.Application().Status.History) != 3 {
		t.Fatalf("the hold did not last: the value is %s", held.Value("a"))
	}
	if held.CommitAndWait(harness.Files{"a.yaml": harness.ConfigMap("a", "3")}); held.Value("a") != "3" {
		t.Error("a change of the manifests did not lift the hold")
	}
}

func restoreHistory(t *testing.T, h *harness.Headway, statements string) {
	t.Helper()
	scope.Check(t, os.MkdirAll(h.DataDir, 0o700))
	db, err := sql.Open("sqlite", filepath.Join(h.DataDir, "headway.db"))
	scope.Check(t, err)
	_, err = db.ExecContext(t.Context(), statements)
	scope.Check(t, err)
	scope.Check(t, db.Close())
}
