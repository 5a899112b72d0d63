package e2e

import (
	"fmt"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/faultproxy"
)

func TestCommandsGiveNoOldVerdictWhileGitIsDown(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	gitHost := faultproxy.Start(t, h.Git.URL, nil)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync, func(a *api.Application) {
		a.Spec.Source.RepoURL = gitHost.Via(a.Spec.Source.RepoURL)
	})
	cli := commandLine{t, h, app.Name}

	cut := gitHost.Cut(faultproxy.All)
	app.Repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	cli.want(20, `headway app wait $APP --timeout 2`, "timed out", "could be compared")
	cli.want(20, `headway app wait $APP --health --timeout 1`, "timed out")
	cli.want(20, `headway app diff $APP`, "has not been compared")
	cli.want(20, `headway app get $APP --refresh`, "could not be refreshed")
	cli.want(0, `headway app get $APP; headway app wait $APP --operation --timeout 60`)
	cut.End()
	if cli.want(0, `headway app wait $APP --timeout 120`); app.Value("a") != "2" {
		t.Errorf("the wait ended with the value %s deployed", app.Value("a"))
	}

	defer gitHost.Hang(faultproxy.All).End()
	app.Repo.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "3")})
	cli.want(20, `headway app wait $APP --timeout 1`, "timed out")
}

func TestDiffIsOfThePresentSpec(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	// The loop makes the render of the edit outlast the start of the next command.
	app := h.SyncedApp(harness.Files{
		"Chart.yaml": "{apiVersion: v2, name: slow, version: 1.0.0}", "values.yaml": "{value: old, work: 0}",
		"templates/a.yaml": "{{ range until (int .Values.work) }}{{ $_ := sha256sum `x` }}{{ end }}\n" + harness.ConfigMap("a", "{{ .Values.value }}"),
	})
	cli := commandLine{t, h, app.Name}
	cli.want(1, `headway app set $APP --validate=false -p value=new -p work=200000; headway app diff $APP`, "+  value: new")

	cli.want(0, `headway app set $APP --validate=false -p value=newer`)
	if diff := h.Admin().Get(app.Route("/diff")); !strings.Contains(diff, "newer") {
		t.Errorf("right after an edit, the API's diff is %s", diff)
	}
}

func TestWaitForADeletionNeedsToKnowThatTheAppIsGone(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Documents(
		harness.Accounts(t, "g, member, proj:vault:ci", nil, "member", "stranger"), openProject("vault"),
	)})
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, func(a *api.Application) { a.Spec.Project = "vault" })
	app.WaitStatus(api.OutOfSync)
	want := func(code int, account, command string) {
		t.Helper()
		got := h.Script("headway app "+command+" --timeout 60 "+app.Name, "HEADWAY_SERVER="+h.URL, "HEADWAY_AUTH_TOKEN="+h.As(account).Token)
		if got.Code != code || strings.Contains(got.Stdout, "is gone") != (code == 0) {
			t.Errorf("%s as %s gave %+v; want the code %d", command, account, got, code)
		}
	}
	want(20, "stranger", "wait --delete")
	want(20, "stranger", "wait --delete --project vault")
	want(0, "member", "delete --wait")
	want(0, "admin", "wait --delete")
	want(0, "member", "wait --delete --project vault")
	want(20, "member", "wait --delete") // It could be in a project that they do not see.
	want(20, "stranger", "wait --delete")
}

func TestDiffOfARevisionIsWhole(t *testing.T) {
	t.Parallel()
	const objects = 205
	var manifests []string
	for i := range objects {
		manifests = append(manifests, harness.ConfigMap(fmt.Sprint("c", i), "1"))
	}
	h := harness.Shared(t)
	app := h.NewApp(harness.Files{"all.yaml": harness.Documents(manifests...)})
	app.WaitStatus(api.OutOfSync)
	got := commandLine{t, h, app.Name}.want(1, `headway app diff $APP --revision main`)
	if shown := strings.Count(got.Stdout, "===== ConfigMap"); shown != objects {
		t.Errorf("the diff shows %d of %d objects", shown, objects)
	}
}
