package pages

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"

	"headway/syncer/model"
)

var rowID = regexp.MustCompile(`<tr id="app-([^"]+)"`)

func rows(html string) string {
	var names []string
	for _, match := range rowID.FindAllStringSubmatch(html, -1) {
		names = append(names, match[1])
	}
	return strings.Join(names, " ")
}

func TestListSortsTroubleFirstAndFilters(t *testing.T) {
	dead := model.Cause{Summary: "connection refused", Shared: "repository https://git.example/dead"}
	watched := healthyApp("bell", "shop")
	watched.Argo = &model.ArgoVerdict{Differs: true}
	s := newSite(t, healthyApp("alder", "shop"), watched, stuckApp("cedar", "data", dead), stuckApp("dune", "shop", dead))
	for query, want := range map[string]string{
		"":                       "cedar dune alder bell",
		"state=attention":        "cedar dune",
		"state=differs":          "bell",
		"state=nonsense&page=99": "cedar dune alder bell",
		"q=ALD":                  "alder",
		"q=team%3Dshop+dune":     "dune",
		"project=data":           "cedar",
		"cluster=elsewhere":      "",
		"cause=repository+https://git.example/dead": "cedar dune",
	} {
		if _, html := s.get("/apps?" + query); rows(html) != want {
			t.Errorf("?%s lists %q, want %q", query, rows(html), want)
		}
	}
	s.shows(t, "/apps", "2 apps are held up by repository https://git.example/dead")
	s.shows(t, "/apps?q=nothing", "No apps match", "Clear filters")
}

func TestHiddenAppsAreLeftOutEverywhere(t *testing.T) {
	dead := model.Cause{Summary: "connection refused", Shared: "repository dead"}
	secret := stuckApp("secret", "vault", dead)
	s := newSite(t, stuckApp("mine", "shop", dead), secret)
	if err := s.store.SaveOperation(t.Context(), secret.Operation); err != nil {
		t.Fatal(err)
	}
	s.shows(t, "/history", "op-secret")

	s.grant("applications, get, shop/*")
	s.shows(t, "/apps", "mine", "<b>1</b>", "!<b>2</b>", "!held up")
	for _, path := range []string{"/apps", "/jump?q=e", "/history", "/settings/projects", "/new"} {
		s.shows(t, path, "!secret", "!vault")
	}
	for hidden, missing := range map[string]string{"/apps/secret": "/apps/absent", "/history/op-secret": "/history/op-absent"} {
		status, html := s.get(hidden)
		if otherStatus, other := s.get(missing); status != http.StatusForbidden || status != otherStatus || html != other {
			t.Errorf("%s (%d) can be told from %s (%d)", hidden, status, missing, otherStatus)
		}
	}
	s.shows(t, "/apps/mine", `aria-disabled="true" title="This needs the permission &#34;applications, sync&#34;."`, "!/audit")
}

func TestEmptyListSaysWhyItIsEmpty(t *testing.T) {
	s := newSite(t)
	s.shows(t, "/apps", "No apps yet", "kind</b>: Application", "make demo")
	s.grant("clusters, get, *")
	s.shows(t, "/apps", "not permitted", "!make demo")
}

func TestEveryAddressHasTheBasePath(t *testing.T) {
	s := newSite(t, stuckApp("shop", "default", model.Cause{Remedies: []model.Remedy{{Action: model.RemedySync, Text: "Sync"}}}))
	s.tree = workloads(1, 2)
	address := regexp.MustCompile(`(?:href|src|action|hx-get|hx-post|hx-ws:connect)="(/[^"]*)"`)
	for _, path := range []string{"/login", "/apps", "/apps/shop", "/apps/shop?tab=settings", "/apps/shop/release", "/history/op-shop", "/new", "/system", "/audit"} {
		status, html := s.get(path)
		found := address.FindAllStringSubmatch(html, -1)
		if at := slices.IndexFunc(found, func(match []string) bool { return !strings.HasPrefix(match[1], "/base/") }); at >= 0 {
			t.Errorf("%s links to %s", path, found[at][1])
		} else if status != http.StatusOK || len(found) == 0 {
			t.Errorf("%s: status %d, %d addresses", path, status, len(found))
		}
	}
}

func TestMovesCountsTheFewestRows(t *testing.T) {
	known := map[rune]*model.App{}
	list := func(names string) (apps []*model.App) {
		for _, name := range names {
			if known[name] == nil {
				known[name] = new(model.App)
			}
			apps = append(apps, known[name])
		}
		return apps
	}
	for _, c := range []struct {
		shown, wanted string
		moves         int
	}{{"abcd", "abcd", 0}, {"abcd", "dabc", 1}, {"abcd", "bcda", 1}, {"abcd", "xabc", 1}, {"abcd", "ab", 2}, {"abcd", "dcba", 3}, {"", "", 0}} {
		if got := moves(list(c.shown), list(c.wanted)); got != c.moves {
			t.Errorf("from %s to %s is %d moves, want %d", c.shown, c.wanted, got, c.moves)
		}
	}
}

// manyApps has enough in trouble to fill the first page with the longest kind of row.
func manyApps(n int) []*model.App {
	apps := make([]*model.App, n)
	for i := range apps {
		name, project := fmt.Sprintf("service-%05d", i), fmt.Sprintf("project-%02d", i%40)
		if apps[i] = healthyApp(name, project); i%50 == 0 {
			apps[i] = stuckApp(name, project, model.Cause{
				Summary:  "image registry.example/shop/" + name + ":2.8.0 was not found",
				Remedies: []model.Remedy{{Action: model.RemedySync, Text: "Sync again"}},
			})
		}
	}
	return apps
}

func TestListOf5000AppsIsOneSmallPage(t *testing.T) {
	s := newSite(t, manyApps(5000)...)
	_, html := s.get("/apps")
	if shown := len(strings.Fields(rows(html))); shown != pageSize || len(html) >= 100_000 {
		t.Errorf("the list has %d rows in %d bytes; want %d in under 100 kB", shown, len(html), pageSize)
	}
	s.shows(t, "/apps?page=100", "4,951–5,000 of 5,000", "service-04999", `!rel="next"`)
}

func benchmarkPage(b *testing.B, s *site, path string) {
	var html string
	for b.Loop() {
		_, html = s.get(path)
	}
	b.ReportMetric(float64(len(html))/1000, "kB")
}

func BenchmarkListOf5000Apps(b *testing.B) {
	s := newSite(b, manyApps(5000)...)
	b.Run("all", func(b *testing.B) { benchmarkPage(b, s, "/apps") })
	b.Run("search", func(b *testing.B) { benchmarkPage(b, s, "/apps?q=project-1+service") })
}
