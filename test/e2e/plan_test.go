package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/browser"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/gitea"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
	"headway/test/sandbox/sopstest"
)

var createNamespace = harness.SyncOptions("CreateNamespace=true")

func planOf(client *harness.Client, repo *gitserver.Repo, revision string, public bool) *model.Plan {
	plan := &model.Plan{}
	client.JSON(http.MethodPost, "/api/v1/plan", map[string]any{"repo": repo.URL, "revision": revision, "public": public}, plan)
	return plan
}

// outline has a line for each app and each of its steps, with the unique name taken out.
func outline(plan *model.Plan, unique string) (lines []string) {
	for _, app := range plan.Apps {
		lines = append(lines, strings.TrimSpace(fmt.Sprint(app.Action, " ", app.Name, " ", app.Verdict, " ", app.Through)))
		for _, step := range app.Steps {
			lines = append(lines, fmt.Sprint("- ", step.Action, " ", step.Ref.Short()))
		}
	}
	for i := range lines {
		lines[i] = strings.ReplaceAll(lines[i], unique, "X")
	}
	return lines
}

func claims(size string) harness.Files {
	return harness.Files{"db.yaml": `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {
  replicas: 0, selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "db:1"}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: ` + size + `}}}}]}}`}
}

func TestPlanShowsOnlyTheBranchsChangesAndWritesNothing(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	pair := func(first, last string) string {
		return "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: pair}\ndata:\n  first: " + first + "\n  middle: same\n  last: " + last + "\n"
	}
	app := h.SyncedApp(harness.Files{
		"shop/pair.yaml": pair("one", "one"), "shop/old.yaml": harness.ConfigMap("old", "1"), "shop/drifts.yaml": harness.ConfigMap("drifts", "1"),
		"shop/secret.yaml": plainSecret("db", "", "marker-before"), "shop/job.yaml": harness.Job("migrate", "db:1", harness.Hook(api.PreSync)),
		"shop/db.yaml": claims("1Gi")["db.yaml"], "other/a.yaml": harness.ConfigMap("a", "1"),
	}, harness.AutoSync, harness.Path("shop"))
	repo := app.Repo
	other := h.Create(h.Application(app.Name+"-other", repo.URL, harness.AutoSync, harness.Path("other"), createNamespace))
	repo.Branch("stable")
	pinned := h.Create(h.Application(app.Name+"-stable", repo.URL, harness.Path("shop"), createNamespace, func(a *api.Application) { a.Spec.Source.TargetRevision = "stable" }))
	repo.Branch("feature").Apply(gitserver.Change{Remove: []string{"shop/old.yaml"}, Write: harness.Files{
		"shop/pair.yaml": pair("ours", "one"), "shop/new.yaml": harness.ConfigMap("new", "1"), "shop/secret.yaml": plainSecret("db", "", "marker-after"),
	}})
	repo.Branch("conflict").Commit(harness.Files{"shop/pair.yaml": pair("one", "ours")})
	app.Commit(harness.Files{"shop/pair.yaml": pair("one", "theirs"), "shop/theirs.yaml": harness.ConfigMap("theirs", "1"), "other/a.yaml": harness.ConfigMap("a", "2")})
	app.WaitSynced()
	other.WaitSyncOf(repo.Head())
	pinned.WaitStatus(api.OutOfSync)
	app.Patch("ConfigMap/drifts", "{data: {value: drifted}}")
	app.WaitStatus(api.OutOfSync)

	admin, mark, renders := h.Admin(), h.Cluster.Mark(), h.System().Renders.Renders
	plan := planOf(admin, repo, "feature", false)
	wantNames(t, "the plan", outline(plan, app.Name),
		"update X syncs", "- hook Job migrate", "- prune ConfigMap old", "- update Secret db", "- create ConfigMap new", "- update ConfigMap pair")
	if rendered := h.System().Renders.Renders - renders; rendered != 1 || plan.Verdict != model.PlanSyncs || plan.MergeBase.ID == plan.Base.ID || plan.Untrusted {
		t.Errorf("after %d renders the plan is %+v", rendered, plan)
	}

	cli := commandLine{t, h, app.Name}
	command := "headway plan --repo " + repo.URL + " --revision "
	for _, format := range []string{"", " -o markdown"} {
		out := cli.want(0, command+"feature"+format, "+  first: ours", "PreSync hook", "1 app would change").Stdout
		if strings.Contains(out, "marker") || strings.Contains(out, "-  last") || strings.Contains(out, "drifted") {
			t.Errorf("the plan shows a secret, or what is not the branch's doing:\n%s", out)
		}
	}
	cli.want(0, command+"main", "No app would change")
	cli.want(0, command+"feature --base stable -o json", `"name": "`+pinned.Name+`"`)
	cli.want(2, command+"conflict", "shop/pair.yaml", "Cannot tell")
	cli.want(2, command+"absent", "was not found")
	cli.want(2, "headway plan --repo "+h.Git.URL+"/absent.git --revision main", "uses the repository")
	cli.want(2, "ARGOCD_AUTH_TOKEN=bad "+command+"feature", "headway login")
	repo.Branch("bigger").Commit(claims("2Gi").Under("shop"))
	cli.want(1, command+"bigger", "spec.volumeClaimTemplates", "would not sync")
	repo.Branch("broken").Commit(harness.Files{"other/a.yaml": "kind: [\n"})
	cli.want(1, command+"broken", other.Name, "a.yaml")

	// The app's status may still have been on its way, and with it an Event.
	writes := h.Writes(mark).Real().Where(func(w sandbox.Write) bool { return w.Namespace != h.Namespace })
	if len(writes) > 0 || len(app.History()) != 2 || app.Refresh().Status.Sync.Revision != repo.Head() {
		t.Errorf("the plans have left %d operations, and wrote:\n%s", len(app.History()), writes)
	}

	// The app still has the render from before the last commit, which is what a revert gives.
	repo.Branch("revert").Commit(harness.Files{"other/a.yaml": harness.ConfigMap("a", "1")})
	wantNames(t, "the revert", outline(planOf(admin, repo, "revert", false), app.Name), "update X-other syncs", "- update ConfigMap a")
}

func TestPlanFollowsParentsAndSetsAndShowsOnlyWhatTheCallerMaySee(t *testing.T) {
	browserTest(t)
	name := sandboxtest.UniqueName(t)
	h := harness.Start(t, harness.Options{Setup: harness.Accounts(t, fmt.Sprintf(`
p, dev, applications, get, default/%[1]s-keeps, allow
p, watcher, applications, get, default/%[1]s-keeps, allow
p, watcher, system, get, *, allow`, name), nil, "dev", "watcher", "stranger")})
	admin, repo := h.As("admin"), h.Git.Repo(t, "fleet")
	child := func(suffix, path string) string {
		text, err := yaml.Marshal(h.Application(name+"-"+suffix, repo.URL, harness.Path(path), harness.AutoSync, harness.Cascade, createNamespace))
		scope.Check(t, err)
		return string(text)
	}
	set := fmt.Sprintf(`{apiVersion: argoproj.io/v1alpha1, kind: ApplicationSet, metadata: {name: teams}, spec: {
  generators: [{git: {repoURL: %[1]q, revision: main, directories: [{path: teams/*}]}}],
  template: {metadata: {name: "%[2]s-{{path.basename}}"}, spec: {project: default, source: {repoURL: %[1]q, path: "{{path}}"},
    destination: {name: in-cluster, namespace: "%[2]s-{{path.basename}}"}, syncPolicy: {automated: {prune: true}, syncOptions: [CreateNamespace=true]}}}}}`, repo.URL, name)
	repo.Commit(harness.Files{
		"root/keeps.yaml": child("keeps", "v1"), "root/goes.yaml": child("goes", "v1"), "root/set.yaml": set,
		"v1/a.yaml": harness.ConfigMap("a", "1"), "teams/red/r.yaml": harness.ConfigMap("r", "1"), "teams/gray/g.yaml": harness.ConfigMap("g", "1"),
	})
	h.Create(h.Application(name, repo.URL, harness.Path("root"), harness.AutoSync, func(a *api.Application) { a.Spec.Destination.Namespace = h.Namespace }))
	for _, suffix := range []string{"", "-keeps", "-goes", "-red", "-gray"} {
		h.App(name+suffix, name+suffix).WaitFor("settle", harness.Settled)
	}

	repo.Branch("feature").Apply(gitserver.Change{Remove: []string{"root/goes.yaml", "v1", "teams/red"}, Write: harness.Files{
		"root/keeps.yaml": child("keeps", "v2"), "root/comes.yaml": child("comes", "v2"),
		"v2/a.yaml": harness.ConfigMap("a", "2"), "teams/blue/b.yaml": harness.ConfigMap("b", "<b>bold</b>"),
	}})
	wantNames(t, "the plan", outline(planOf(admin, repo, "feature", false), name),
		"update X syncs", "- prune Application X-goes", "- create Application X-comes", "- update Application X-keeps",
		"create X-blue syncs teams", "- create Namespace X-blue", "- create ConfigMap b",
		"create X-comes syncs X", "- create Namespace X-comes", "- create ConfigMap a",
		"delete X-goes syncs X", "- delete ConfigMap a",
		"update X-keeps syncs X", "- update ConfigMap a",
		"delete X-red syncs teams", "- delete ConfigMap r")
	for account, hidden := range map[string]int{"dev": 0, "watcher": 5} {
		plan := planOf(h.As(account), repo, "feature", false)
		if wantNames(t, account+"'s plan", outline(plan, name), "update X-keeps syncs", "- update ConfigMap a"); plan.Hidden != hidden {
			t.Errorf("%s is told of %d hidden apps, want %d", account, plan.Hidden, hidden)
		}
	}
	if reply := h.As("stranger").Do(http.MethodPost, "/api/v1/plan", map[string]string{"repo": repo.URL, "revision": "feature"}); reply.Code != http.StatusNotFound {
		t.Errorf("someone who sees no app got %d %s", reply.Code, reply.Body)
	}

	repo.Branch("calls-out").Commit(harness.Files{"root/set.yaml": strings.Replace(set, "generators: [", "generators: [{plugin: {configMapRef: {name: any}}}, ", 1)})
	wantNames(t, "a set that calls out", outline(planOf(admin, repo, "calls-out", false), name), "update teams unknown X", "update X syncs", "- update ApplicationSet teams")

	tab := browser.Open(t, h.URL, admin.Token)
	tab.Go("/plan")
	tab.Fill("[name=repo]", repo.URL)
	tab.Fill("[name=revision]", "feature")
	tab.Click("#plan-form button")
	tab.See("#plan-result", "6 apps would change", name+"-blue", "Would be created", "<b>bold</b>", "Would be deleted")
	tab.Go("/plan?" + url.Values{"repo": {repo.URL}, "revision": {"absent"}}.Encode())
	tab.See("#plan-result", "No plan could be made", "was not found")
}

func TestPublicPlanHoldsNoSecretAndAForkGetsNone(t *testing.T) {
	t.Parallel()
	const marker = "marker-of-a-secret"
	key := sopstest.NewKey(t)
	h := harness.Start(t, harness.Options{Setup: sopsKeys("keys", "team.agekey: "+key.String())})
	chart := harness.Files{"Chart.yaml": "{apiVersion: v2, name: shop, version: 1.0.0}", "templates/a.yaml": harness.ConfigMap("a", "1")}
	sources := map[string]struct {
		files harness.Files
		value string
		helm  *api.Helm
	}{
		"decrypted": {harness.Files{"secrets.yaml": key.Encrypt("secrets.yaml", "password: "+marker)}, ".Values.password", &api.Helm{ValueFiles: []string{"secrets.yaml"}}},
		"looked up": {harness.Files{"templates/s.yaml": plainSecret("db", "", marker)}, `(dig "data" "password" "" (lookup "v1" "Secret" .Release.Namespace "db") | b64dec)`, nil},
	}
	for what, source := range sources {
		for name, text := range chart {
			source.files[name] = text
		}
		app := h.SyncedApp(source.files, func(a *api.Application) { a.Spec.Source.Helm = source.helm })
		for i, template := range []string{
			harness.ConfigMap("copy", "{{ VALUE }}"),
			harness.ConfigMap("copy", "{{ VALUE | upper }}"),
			harness.ConfigMap("x{{ VALUE | trimSuffix `t` }}", "1"),
			"{apiVersion: v1, kind: ConfigMap, metadata: {name: copy, labels: {a: '!{{ VALUE | upper }}'}}}",
			"{{ if VALUE }}{{ fail (VALUE | upper) }}{{ end }}",
		} {
			branch := app.Repo.Branch(fmt.Sprint("copy-", i))
			commit := branch.Commit(harness.Files{"templates/copy.yaml": strings.ReplaceAll(template, "VALUE", source.value)})
			public := planOf(h.Admin(), app.Repo, commit, true)
			app.Repo.Git("update-ref", fmt.Sprintf("refs/pull/%d/head", i), commit)
			app.Repo.DeleteBranch(fmt.Sprint("copy-", i))
			fork := planOf(h.Admin(), app.Repo, commit, false)
			if public.Untrusted || !fork.Untrusted || len(public.Apps) != 1 || (what == "decrypted" && fork.Verdict != model.PlanUnknown) {
				t.Errorf("%s, %s: the plans are %+v and %+v", what, template, public, fork)
			}
			for _, plan := range []*model.Plan{public, fork} {
				if text, _ := json.Marshal(plan); strings.Contains(strings.ToLower(string(text)), marker[:12]) {
					t.Errorf("%s, %s: the plan holds the secret: %s", what, template, text)
				}
			}
		}
	}

	// A chart with random values still shows its diff, and no more than that.
	random := h.SyncedApp(harness.Files{"Chart.yaml": chart["Chart.yaml"], "templates/a.yaml": chart["templates/a.yaml"], "templates/s.yaml": plainSecret("db", "", "{{ randAlphaNum 12 | quote }}")})
	random.Repo.Branch("feature").Commit(harness.Files{"templates/a.yaml": harness.ConfigMap("a", "2")})
	for _, public := range []bool{false, true} {
		plan := planOf(h.Admin(), random.Repo, "feature", public)
		if wantNames(t, "the plan", outline(plan, random.Name), "update X syncs", "- update ConfigMap a"); len(plan.Apps[0].Diffs) != 1 {
			t.Errorf("the diffs are %+v", plan.Apps[0].Diffs)
		}
	}

	private := h.Git.Repo(t, "private")
	private.Commit(harness.Files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": harness.ConfigMap("private", marker)})
	app := h.SyncedApp(harness.Files{"kustomization.yaml": "resources: [a.yaml]", "a.yaml": harness.ConfigMap("a", "1")})
	commit := app.Repo.Branch("fork").Commit(harness.Files{"kustomization.yaml": "resources: [a.yaml, '" + private.URL + "?ref=main']"})
	app.Repo.Git("update-ref", "refs/pull/1/head", commit)
	app.Repo.DeleteBranch("fork")
	if plan := planOf(h.Admin(), app.Repo, "refs/pull/1/head", true); plan.Verdict != model.PlanUnknown || private.Requests() != (gitserver.Requests{}) {
		t.Errorf("a fork had another repository read: %+v", plan)
	}
}

func TestPullRequestOnGiteaGetsOneCommentAndItsStatuses(t *testing.T) {
	t.Parallel()
	host := gitea.Start(t, sandboxtest.Program(t, "gitea"))
	shop := host.Repo("shop")
	h := harness.Start(t, harness.Options{Setup: harness.Documents(
		harness.Settings(map[string]string{"timeout.reconciliation": "0s", "url": "https://cd.example.com"}),
		"{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret}, stringData: {webhook.gogs.secret: shared}}",
		hostSecret("shop", "url", shop.URL, "username", gitea.User, "password", host.Password, "pullRequests", "gitea"),
	)})
	draft := h.Git.Repo(t, "shop")
	draft.Commit(claims("1Gi"))
	shop.Push(draft)
	shop.AddWebhook(h.URL+"/api/webhook", "shared")
	app := h.Create(h.Application(sandboxtest.UniqueName(t), shop.URL, harness.AutoSync, createNamespace))
	app.WaitFor("settle", harness.Settled)

	awaitStatus := func(commit, context, state string) {
		type status struct{ Context, Status string }
		h.Eventually(context+" to be "+state, func() bool {
			var all struct{ Statuses []status }
			return shop.Call(http.MethodGet, "/commits/"+commit+"/status", nil, &all) && slices.Contains(all.Statuses, status{context, state})
		})
	}
	comment := func(number int, words ...string) int64 {
		t.Helper()
		var all []struct {
			ID   int64
			Body string
		}
		if !shop.Call(http.MethodGet, fmt.Sprintf("/issues/%d/comments", number), nil, &all) || len(all) != 1 || !harness.HoldsAll(all[0].Body, words...) {
			t.Fatalf("want one comment with %q, got %+v", words, all)
		}
		return all[0].ID
	}

	branch := draft.Branch("bigger")
	bad := branch.Commit(claims("2Gi"))
	shop.Push(draft, "bigger")
	host.Post("/repos/"+gitea.User+"/shop/pulls", map[string]any{"title": "More room", "head": "bigger", "base": "main"})
	awaitStatus(bad, "headway/plan", "failure")
	first := comment(1, "spec.volumeClaimTemplates", "would not sync", app.Name, "https://cd.example.com/plan?")

	branch.Commit(claims("1Gi"))
	fixed := branch.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "``` @everyone")})
	shop.Push(draft, "bigger")
	awaitStatus(fixed, "headway/plan", "success")
	if again := comment(1, "1 app would change", "create `ConfigMap", "````diff"); again != first {
		t.Errorf("comment %d took the place of %d", again, first)
	}

	fork := shop.Fork("outsiders")
	theirs := draft.Branch("theirs").Commit(claims("3Gi"))
	fork.Push(draft, "theirs")
	host.Post("/repos/"+gitea.User+"/shop/pulls", map[string]any{"title": "From a fork", "head": "outsiders:theirs", "base": "main"})
	awaitStatus(theirs, "headway/plan", "failure")
	comment(2, "nothing was decrypted", "spec.volumeClaimTemplates cannot change")

	// Gitea refuses until it has checked the pull request for conflicts.
	h.Eventually("the merge", func() bool {
		return shop.Call(http.MethodPost, "/pulls/1/merge", map[string]string{"Do": "merge"}, nil)
	})
	var merged struct {
		Commit string `json:"merge_commit_sha"`
	}
	shop.Call(http.MethodGet, "/pulls/1", nil, &merged)
	awaitStatus(merged.Commit, "headway/sync/"+app.Name, "success")
	if app.Value("a") != "``` @everyone" {
		t.Errorf("the value is %q", app.Value("a"))
	}
}
