package e2e

import (
	"net/http"
	"net/url"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/api"
	"headway/test/e2e/harness"
)

func TestBrowserAndCommandLineConfirmALossByItself(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{})
	app := h.NewApp(harness.Files{"a.yaml": ""}, func(a *api.Application) { a.Spec.Destination.Namespace = h.Namespace })
	app.Commit(harness.Files{"a.yaml": repositorySecret("repo", app.Repo.URL, "username: ada")})
	app.MustSync()
	cli, uid := commandLine{t, h, app.Name}, app.UID("Secret/repo")

	cli.want(20, `headway app delete-resource $APP :Secret:repo --yes`, "Headway itself needs it", "--confirm-loss")
	object := "/resource?kind=Secret&resourceName=repo&namespace=" + h.Namespace
	if got := h.Admin().Do(http.MethodDelete, app.Route(object), nil); got.Code != http.StatusBadRequest {
		t.Errorf("the API got %d %s", got.Code, got.Body)
	}
	h.Admin().Do(http.MethodPost, "/apps/"+app.Name+"/delete", url.Values{"node": {"/Secret/" + h.Namespace + "/repo"}, "confirm": {"repo"}})

	tab := adminTab(t, h, "/apps/"+app.Name)
	tab.Click(`.card[title$="/repo"]`)
	tab.Click("#removals summary")
	tab.Click("#delete-object")
	tab.See("#loss", "I accept this loss")
	tab.Type("[name=confirm]", "repo")
	tab.Click("#submit")
	tab.Until("ask for the tick", `document.querySelector("#dialog form:invalid")`)
	if app.UID("Secret/repo") != uid {
		t.Fatal("the Secret was deleted")
	}
	tab.Click("[name=confirm-loss]")
	submitDialog(tab)
	app.WaitGone("Secret/repo")

	app.MustSync()
	cli.want(0, `headway app delete-resource $APP :Secret:repo --confirm-loss`)
	app.WaitGone("Secret/repo")
	awaitShown(h, h.Admin(), "/api/v1/audit?action=delete", "loss confirmed")
}

func TestBrowserAndCommandLineRegenerateAPassword(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{
		"Chart.yaml":            "{apiVersion: v2, name: db, version: 1.0.0}",
		"templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata:\n  password: {{ randAlphaNum 16 | b64enc }}\n",
	})
	password := func() string {
		var secret corev1.Secret
		app.Read("Secret/db", &secret)
		return string(secret.Data["password"])
	}
	first := password()
	commandLine{t, h, app.Name}.want(0, `headway app sync $APP --regenerate :Secret:db`)
	second := password()
	if second == first {
		t.Fatal("the command left the password as it was")
	}

	tab := adminTab(t, h, "/apps/"+app.Name)
	tab.Click(`.card[title$="/db"]`)
	tab.Click("#regenerate")
	tab.See("#dialog", "the old ones are lost", "Regenerate and sync")
	submitDialog(tab)
	h.Eventually("a new password", func() bool { return password() != second })
	awaitShown(h, h.Admin(), "/api/v1/audit?action=sync&app="+app.Name, "regenerate Secret")
}
