package e2e

import (
	"net/http"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
)

func TestTheCommandLineTerminatesOnlyTheOperationThatItNames(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.NewApp(harness.Files{"job.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)), "a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync)
	id, cli := app.WaitMessage("migrate").ID(), commandLine{t, h, app.Name}
	for _, query := range []string{"?operation=earlier", "?operation="} {
		if got := h.Admin().Do(http.MethodDelete, app.Route("/operation"+query), nil); got.Code != http.StatusBadRequest {
			t.Fatalf("%s got %d %s", query, got.Code, got.Body)
		}
	}
	cli.want(20, `headway app terminate-op $APP --operation earlier`)
	if phase := app.Application().Status.OperationState.Phase; phase != api.Running {
		t.Fatalf("the operation is %s", phase)
	}
	cli.want(0, `headway app terminate-op $APP --operation `+id)
	app.WaitMessage("terminated")
	awaitShown(h, h.Admin(), "/api/v1/audit?action=terminate&app="+app.Name, id)
}

// hiddenFields returns those of the dialog in a page.
func hiddenFields(page string) url.Values {
	form := url.Values{}
	for _, field := range regexp.MustCompile(`<input type="hidden" name="([^"]+)" value="([^"]*)"`).FindAllStringSubmatch(page[max(0, strings.Index(page, `<dialog id="dialog"`)):], -1) {
		form.Add(field[1], field[2])
	}
	return form
}

func TestADeletionWhoseListHasChangedIsShownAgain(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	admin, page := h.Admin(), "/apps/"+app.Name+"/delete"
	var preview model.Preview
	app.Call(http.MethodGet, "/preview/delete", nil, &preview)
	form := hiddenFields(admin.Get(page))
	form.Set("confirm", app.Name)
	app.Commit(harness.Files{"b.yaml": harness.ConfigMap("newcomer", "1")})
	app.MustSync()

	if got := admin.Do(http.MethodPost, page, form); !harness.HoldsAll(got.Body, "changed", "newcomer", `name="confirm"`) {
		t.Fatalf("the page got %d, and did not ask again", got.Code)
	}
	if got := admin.Do(http.MethodDelete, app.Route("?digest="+preview.Digest), nil); got.Code != http.StatusBadRequest || app.Application().DeletionTimestamp != nil {
		t.Fatalf("the API got %d %s", got.Code, got.Body)
	}

	// The answer comes once the plan is on the screen, and another object has been synced.
	app.Commit(harness.Files{"c.yaml": harness.ConfigMap("latecomer", "1")})
	commandLine{t, h, app.Name}.want(0, `
		{ until [ -s shown ]; do :; done; headway app sync $APP >/dev/null; echo $APP; echo $APP; } | headway app delete $APP --force --wait 2>shown
		while read -r line; do echo "$line"; done <shown`, "has changed since it was shown", "latecomer", "is gone")
}

func TestABulkSyncRunsOnlyThePlansThatWereShown(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	files := harness.Files{"a.yaml": harness.ConfigMap("a", "1")}
	same, changed := h.NewApp(files), h.NewApp(files)
	same.WaitStatus(api.OutOfSync)
	changed.WaitStatus(api.OutOfSync)
	form := hiddenFields(h.Admin().Do(http.MethodPost, "/bulk/review", url.Values{"app": {same.Name, changed.Name}}).Body)
	changed.Commit(harness.Files{"b.yaml": harness.ConfigMap("b", "1")})

	again := h.Admin().Do(http.MethodPost, "/bulk/sync", form).Body
	if !harness.HoldsAll(again, "Sync 1 app", changed.Name+": 2 objects to change") || changed.Application().Status.OperationState != nil {
		t.Fatalf("the app whose plan changed was synced, or is not asked about again:\n%s", again)
	}
	h.Admin().Do(http.MethodPost, "/bulk/sync", hiddenFields(again))
	same.WaitSynced()
	changed.WaitSynced()
}
