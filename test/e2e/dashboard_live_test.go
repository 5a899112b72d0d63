package e2e

import (
	"strconv"
	"syscall"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"headway/syncer/api"
	"headway/test/e2e/browser"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
)

func TestBrowserSaysWhenItIsNotLive(t *testing.T) {
	browserTest(t)
	h := harness.Start(t, harness.Options{Flags: []string{"--base-path", "/headway"}, BasePath: "/headway"})
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	tab := adminTab(t, h, "/apps/"+app.Name)
	for _, unreachable := range []string{"net::ERR_", "WebSocket connection", "htmx:ws:error", "status of 503", "status of 401"} {
		tab.Expect(unreachable)
	}
	tab.Eval("window.notReloaded = true")

	h.Kill()
	tab.See("#offline", "Not live since")
	app.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	h.Start()
	tab.Gone("#offline")
	tab.See("#verdict", "OutOfSync")
	tab.Until("have stayed loaded", "window.notReloaded")

	// A server that is frozen closes nothing: only the missing heartbeat tells.
	h.Process().Signal(syscall.SIGSTOP)
	t.Cleanup(func() { h.Process().Signal(syscall.SIGCONT) })
	tab.See("#offline", "Not live since")
	h.Process().Signal(syscall.SIGCONT)
	tab.Gone("#offline")

	other := adminTab(t, h, "/apps")
	other.Click(".account summary")
	other.Click("button", "Sign out")
	other.See("h2", "Sign in")
	tab.See("#signed-out", "Your sign-in has expired")
}

func TestBrowserPushesDisturbNothing(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	files := harness.Files{"a.yaml": harness.ConfigMap("a", "1")}
	for i := range 8 {
		files["service"+strconv.Itoa(i)+".yaml"] = harness.Service("s" + strconv.Itoa(i))
	}
	app := h.SyncedApp(files)
	// flip makes the server push a change to every region.
	version := 1
	flip := func(tab *browser.Tab, where string) {
		version = 3 - version
		app.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", strconv.Itoa(version))})
		tab.See(where, map[int]string{1: "Synced", 2: "OutOfSync"}[version])
	}

	tab := adminTab(t, h, "/apps")
	tab.Press("/")
	tab.Until("focus the search", `document.activeElement.type === "search"`)
	tab.Type("#filter-q", app.Name)
	// The address changes before the answer comes, and until then other tests' apps come and go in the list.
	tab.See(`#page[data-view$="=` + app.Name + `"]`)
	tab.WaitLive()
	tab.Until("list one app", `document.querySelectorAll("tbody tr").length === 1`)
	tab.Eval(`document.querySelector("#app-` + app.Name + ` [form=bulk]").click()`)
	tab.See("#bulk", "1 selected")
	flip(tab, "tbody tr")
	tab.Until("keep the typing, focus and tick", `document.activeElement.value === "`+app.Name+`" && document.querySelector("[form=bulk]").checked`)

	tab.Resize(1440, 500)
	tab.Go("/apps/" + app.Name)
	tab.Eval(`(document.querySelector("#app-menu").open = true, scrollTo(0, 300), window.card = document.querySelector(".card"), card.focus({preventScroll: true}),
		getSelection().selectAllChildren(card.querySelector(".kind")))`)
	flip(tab, "#verdict")
	tab.Until("keep the scroll, focus, selection and menu", `scrollY === 300 && document.activeElement === card &&
		String(getSelection()) === "ConfigMap" && document.querySelector("#app-menu").open`)

	tab.Click("#delete")
	tab.Type("[name=confirm]", "half")
	flip(tab, "#verdict")
	tab.Until("keep the dialog", `document.querySelector("#dialog").open && document.activeElement.value === "half"`)
}

func TestBrowserShowsAnAnswerWhoseButtonAPushTookAway(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	tab := adminTab(t, h, "/apps/"+app.Name)
	tab.Eval(`document.addEventListener("htmx:before:response", ({detail}) => detail.ctx.sourceElement.remove())`)
	tab.Click("#refresh")
	tab.See("#toasts", "Compared "+app.Name)
	tab.Click("#sync")
	tab.See("#dialog", "Sync "+app.Name)
}

func TestBrowserWorksByKeyboard(t *testing.T) {
	browserTest(t)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"web.yaml": harness.Documents(harness.Deployment("web", "shop:1.0"), harness.Service("web"))})
	tab := adminTab(t, h, "/history")
	focusOn := func(kind string) {
		tab.Until("focus the "+kind, `document.activeElement.title.startsWith("`+kind+` ")`)
	}

	tab.Press("k", chromedp.ModifierCtrl)
	tab.Press(app.Name + kb.Enter)
	tab.See("h1", app.Name)
	tab.WaitLive()
	for _, move := range [][2]string{{"j", "Deployment"}, {kb.ArrowDown, "Service"}, {kb.ArrowUp, "Deployment"}, {kb.ArrowRight, "ReplicaSet"}, {kb.ArrowRight, "Pod"}, {kb.ArrowLeft, "ReplicaSet"}} {
		tab.Press(move[0])
		focusOn(move[1])
	}
	tab.Press(kb.Enter)
	tab.Until("focus the drawer", `document.activeElement.matches(".drawer")`)
	tab.Press(kb.Escape)
	focusOn("ReplicaSet")
	tab.Eval("history.back()")
	tab.See(".drawer")

	tab.Press("s")
	tab.See("#dialog", "Sync "+app.Name)
	tab.Press(kb.Escape)
	tab.Until("focus the button", `document.activeElement.id === "sync" && !document.querySelector("#dialog")`)
	tab.Press("?")
	tab.Click("#letter-keys")
	tab.Press(kb.Escape)
	tab.Gone("#help")
	tab.Press("?")
	tab.Gone("#help")

	tab.Click(".account summary")
	tab.Click("[name=theme][value=dark]")
	tab.Go("/apps")
	tab.Until("be dark", `getComputedStyle(document.body).backgroundColor === "rgb(17, 20, 24)"`)
}

func TestBrowserShowsMarkupAsText(t *testing.T) {
	browserTest(t)
	const markup = `<img src=x onerror=alert(1) class=injected></hx-partial><hx-partial hx-target=main>`
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, func(app *api.Application) {
		app.Spec.Info = []api.Info{{Name: markup, Value: "javascript:alert(1)"}, {Name: "Data", Value: "data:text/html,hello"}}
	})
	tab := adminTab(t, h, "/apps/"+app.Name)
	inert := func(selector, text string) {
		t.Helper()
		tab.See(selector, text)
		tab.WaitLive()
		tab.Until("hold no markup of the app's", `!document.querySelector('.injected, [href^="javascript"], [href^="data"]')`)
	}

	const name = `<img class=injected>"'`
	app.Push(gitserver.Change{Message: markup, Write: harness.Files{
		"a.yaml":    harness.ConfigMap("a", markup),
		"role.yaml": "apiVersion: rbac.authorization.k8s.io/v1\nkind: Role\nmetadata: {name: " + strconv.Quote(name) + "}\n",
		"job.yaml":  harness.Job("check", "check:fail", harness.Hook(api.PostSync), harness.Annotation{Key: "sandbox/log", Value: markup}),
	}})
	inert(".facts", markup)
	tab.Click(`.card[title^="Role"]`)
	inert("#drawer-title", name)
	tab.Click("#close-drawer")
	tab.Click("#sync")
	inert("#dialog ins", "class=injected")
	submitDialog(tab)
	inert("#stuck pre", markup)
	tab.Click(`.card[title^="Pod"]`)
	tab.Click(".drawer .tabs a", "Logs")
	inert(".log", markup)
	tab.Go("/apps/" + app.Name + "?tab=settings")
	inert(".pairs", "javascript:alert(1)")
	tab.Click("#timeline")
	inert(".step", name)
}

func TestBrowserPagesAreAccessibleInBothThemesAndOnAPhone(t *testing.T) {
	browserTest(t)
	axe, err := browser.Axe()
	needs(t, err)
	h := harness.Shared(t)
	app := h.SyncedApp(harness.Files{"web.yaml": harness.Deployment("web", "shop:1.0"), "old.yaml": harness.ConfigMap("old", "1")})
	files := harness.Files{"web.yaml": harness.Deployment("web", "shop:2.0"), "job.yaml": harness.Job("migrate", "db:fail", harness.Hook(api.PreSync))}
	app.Replace(files)
	app.WaitStatus(api.OutOfSync)
	app.Sync()
	set := h.NewSet(appDirectories("1", "a"), directorySet)

	page, drawer := "/apps/"+app.Name, "/apps/"+app.Name+"?node=apps/Deployment/"+app.Name+"/web"
	tab := adminTab(t, h, page)
	tab.Expect("status of 403")
	tab.See("#strip", "failed")
	timeline := tab.Eval(`document.querySelector("#timeline").pathname`)
	for _, path := range []string{
		"/login?error=credentials", "/apps?q=" + app.Name, "/apps/absent", "/new",
		page, page + "?tab=diff", page + "?tab=history", page + "?tab=events", page + "?tab=settings",
		drawer, drawer + "&pane=manifest", drawer + "&pane=logs", page + "/sync?prune=true", page + "/delete", page + "/edit",
		timeline, "/changes?operation=" + timeline[len("/history/"):], "/history?app=" + app.Name, "/audit?action=sign-in",
		"/sets", "/sets/" + set.Name, "/system", "/settings/repositories", "/settings/clusters", "/settings/projects", "/settings/notifications", "/plan",
		"/deploys", "/settings/hosts", "/settings/accounts", "/settings/repositories/add", "/settings/clusters/add", "/settings/projects/window?project=default",
	} {
		tab.Go(path)
		tab.Gone(".status", "Loading")
		for _, look := range []struct {
			scheme string
			width  int64
		}{{"light", 360}, {"dark", 360}, {"dark", 1440}, {"light", 1440}} {
			tab.Prefer(look.scheme)
			tab.Resize(look.width, 900)
			if found := tab.Violations(axe); found != "" {
				t.Errorf("%s, %s at %d px:\n%s", path, look.scheme, look.width, found)
			}
			if tab.Eval("document.documentElement.scrollWidth > innerWidth") == "true" {
				t.Errorf("%s scrolls sideways at %d px", path, look.width)
			}
		}
	}
}
