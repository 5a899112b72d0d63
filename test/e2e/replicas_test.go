package e2e

import (
	"crypto/tls"
	"encoding/json"
	"errors"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/util/cert"

	"headway/store"
	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/postgres"
	"headway/test/sandbox/receiver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// twoReplicas returns replica 0, which leads and has the clusters "left" and the local one, and replica 1, which has "right".
func twoReplicas(t *testing.T, options harness.Options) (left, right *harness.Headway, database *postgres.Server) {
	t.Helper()
	database = sandboxtest.Postgres(t)
	options.Flags = harness.ReplicaFlags(database.NewDatabase(t))
	left = harness.Start(t, options)
	left.Kube.WaitExists("Lease/headway-replica-0")
	right = left.Another()
	left.Kube.WaitExists("Lease/headway-replica-1")
	left.AddCluster("left", false, "shard: '0'")
	left.AddCluster("right", false, "shard: '1'")
	left.AddCluster("home", true, "shard: '0'")
	return left, right, database
}

func systemPart(h *harness.Headway, name string) model.Part {
	for _, part := range h.System().Parts {
		if part.Name == name {
			return part
		}
	}
	return model.Part{}
}

func TestAnyReplicaServesEveryAppAndEachRunsOnlyItsShare(t *testing.T) {
	t.Parallel()
	left, right, _ := twoReplicas(t, harness.Options{})
	// The test reaches every app through the replica on the left.
	far := left.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "web.yaml": harness.Deployment("web", "shop:1.0")}, harness.To("right"))
	local, alias := left.SyncedApp(valueFile("1"), harness.AutoSync), left.SyncedApp(valueFile("1"), harness.AutoSync, harness.To("home"))
	left.Eventually("each app to be with its replica", func() bool {
		return right.Runs(far.Name) && !left.Runs(far.Name) && left.Runs(local.Name) && left.Runs(alias.Name) && !right.Runs(local.Name)
	})

	admin, renders := left.Admin(), left.Metric("headway_renders_total")
	page, stream := admin.Live("/apps/"+far.Name), admin.Stream("/api/v1/stream/applications?name="+far.Name)
	commit := far.Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
	left.Eventually("the webhook to reach the other replica, and the pushes to show it", func() bool {
		return strings.Contains(page.Text(), "OutOfSync") && strings.Contains(stream.Text(), commit)
	})
	var pods struct{ Nodes []struct{ Kind, Name string } }
	far.Call(http.MethodGet, "/resource-tree", nil, &pods)
	pod := pods.Nodes[slices.IndexFunc(pods.Nodes, func(n struct{ Kind, Name string }) bool { return n.Kind == "Pod" })].Name
	for path, want := range map[string]string{
		"/apps": far.Name, "/apps/" + far.Name: pod, far.Route("/managed-resources"): `\"value\":\"2\"`, far.Route("/manifests"): "shop:1.0",
		far.Route("/resource?kind=ConfigMap&version=v1&resourceName=a&namespace=" + far.Name): `\"value\":\"1\"`,
		far.Route("/logs?podName=" + pod + "&namespace=" + far.Name):                          pod,
		far.Route("/events"): "items", "/system": "Replica 1", "/api/v1/clusters/right?id.type=name": "Successful",
	} {
		if got := admin.Get(path); !strings.Contains(got, want) {
			t.Errorf("%s lacks %q: %.600s", path, want, got)
		}
	}
	op := far.Ended(far.Request("/sync", "{}"))
	if op.Phase != api.Succeeded || op.Actor != "admin" || far.Value("a") != "2" || len(right.Record(op.ID).Steps()) == 0 || !strings.Contains(right.Admin().Get("/api/v1/audit"), op.ID) {
		t.Errorf("the sync is not in the history that both share: %+v", op)
	}
	left.Eventually("the other replica to show the ended sync with its steps", func() bool {
		var state struct{ Operation *model.Operation }
		far.Call(http.MethodGet, "/state", nil, &state)
		return state.Operation.ID == op.ID && !state.Operation.Running() && len(state.Operation.Steps()) == 2 && len(left.Record(op.ID).Steps()) == 2
	})
	if resp := admin.Do(http.MethodDelete, far.Route("/operation"), nil); resp.Code < http.StatusBadRequest || !strings.Contains(resp.Body, "no operation is in progress") {
		t.Errorf("a refusal came through as %d: %s", resp.Code, resp.Body)
	}
	if now := left.Metric("headway_renders_total"); now != renders {
		t.Errorf("the replica has rendered %v times for an app of another", now-renders)
	}

	far.Repo.Branch("next").Commit(harness.Files{"a.yaml": harness.ConfigMap("a", "3")})
	var plan model.Plan
	if admin.JSON(http.MethodPost, "/api/v1/plan", map[string]string{"repo": far.Repo.URL, "revision": "next"}, &plan); plan.Verdict != model.PlanSyncs || len(plan.Apps) != 1 {
		t.Errorf("the plan is %+v", plan)
	}

	// The port for replicas checks no permission, so it must take no one else.
	address := left.Kube.Get("Lease/headway-replica-0").GetAnnotations()["headway/address"]
	certificate, key, err := cert.GenerateSelfSignedCertKey("headway-replicas", nil, nil)
	scope.Check(t, err)
	other, err := tls.X509KeyPair(certificate, key)
	scope.Check(t, err)
	for _, shown := range [][]tls.Certificate{nil, {other}} {
		stranger := &http.Client{Transport: &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{InsecureSkipVerify: true, Certificates: shown}}} //nolint:gosec // The server is what is tested.
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, "https://"+address, nil)
		scope.Check(t, err)
		if resp, err := stranger.Do(request); err == nil {
			t.Errorf("a stranger with %d certificates got %s: %v", len(shown), resp.Status, resp.Body.Close())
		} else if !strings.HasPrefix(address, "127.0.0.1:") || errors.Is(err, syscall.ECONNREFUSED) {
			t.Errorf("the replica is not at %q: %v", address, err)
		}
	}

	// What one replica has saved, the other has at once.
	made := left.Application(far.Name+"-made", far.Repo.URL, harness.To("left"), createNamespace)
	right.Admin().JSON(http.MethodPost, "/api/v1/applications", made, nil)
	admin.JSON(http.MethodPost, "/api/v1/applications/"+made.Name+"/pause", "{}", nil)
	if got := right.Admin().Get("/api/v1/applications/" + made.Name); !strings.Contains(got, api.AnnotationPaused) {
		t.Errorf("the other replica does not show the pause: %s", got)
	}
	far.Update(harness.To("left"))
	left.Eventually("the app to follow its destination", func() bool { return left.Runs(far.Name) && !right.Runs(far.Name) })
	right.Admin().JSON(http.MethodDelete, far.Route(""), nil, nil)
	far.WaitAppGone()
	far.WaitGone("ConfigMap/a")
}

func TestDependenciesParentsAndSetsWorkAcrossReplicas(t *testing.T) {
	t.Parallel()
	left, right, _ := twoReplicas(t, harness.Options{Proxied: true})
	hook := harness.Files{"job.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)), "a.yaml": harness.ConfigMap("a", "1")}
	database := left.NewApp(hook, harness.AutoSync, harness.To("right"))
	shop := left.NewApp(valueFile("1"), harness.AutoSync, harness.To("left"), harness.Annotate(api.AnnotationDependsOn, database.Name))
	shop.WaitMessage("Waiting for app " + database.Name)
	database.WaitRunning("migrate")
	if len(shop.Writes(0).Real()) > 0 {
		t.Error("an app did not wait for one of another replica")
	}
	database.Finish("migrate", kubelet.Succeed)
	shop.WaitSynced()

	// The parent's prune waits to know what its child on the other replica declares.
	child := left.Application(shop.Name+"-child", shop.Repo.URL, harness.AutoSync, harness.To("right"), createNamespace)
	manifest, err := json.Marshal(child)
	if err != nil {
		t.Fatal(err)
	}
	parent := left.SyncedApp(harness.Files{"child.json": string(manifest), "old.yaml": harness.ConfigMap("old", "1")}, harness.AutoSync)
	left.App(child.Name, child.Name).WaitFor("sync", harness.Settled)
	parent.Remove("old.yaml")
	parent.WaitGone("ConfigMap/old")

	files := harness.Files{"right/job.yaml": hook["job.yaml"], "right/a.yaml": harness.ConfigMap("first", "1"), "left/a.yaml": harness.ConfigMap("second", "1")}
	set := left.NewSet(files, `
generators: [{list: {elements: [{to: right}, {to: left}]}}]
strategy: {type: RollingSync, rollingSync: {steps: [{matchExpressions: [{key: to, operator: In, values: [right]}]}, {matchExpressions: [{key: to, operator: In, values: [left]}]}]}}
template:
  metadata: {name: "__APP__-{{to}}", labels: {to: "{{to}}"}}
  spec:
    project: default
    source: {repoURL: __REPO__, targetRevision: main, path: "{{to}}"}
    destination: {name: "{{to}}", namespace: __APP__}`)
	set.App("right").WaitRunning("migrate")
	right.Eventually("the other replica to show the leader's set", func() bool {
		return harness.HoldsAll(right.Admin().Get("/sets/"+set.Name), set.Name+"-left", "2 results")
	})
	if set.Exists("ConfigMap/second") {
		t.Error("the second step did not wait for the first")
	}
	set.App("right").Finish("migrate", kubelet.Succeed)
	set.WaitExists("ConfigMap/second")

	// An object moves to a new app, of which the leader's word comes sooner than the watch's.
	moves := left.NewSet(harness.Files{"old/a.yaml": harness.ConfigMap("stays", "1"), "old/b.yaml": harness.ConfigMap("moves", "1")}, `
generators: [{git: {repoURL: __REPO__, revision: main, directories: [{path: "*"}]}}]
template:
  metadata: {name: "__APP__-{{path}}"}
  spec:
    project: default
    source: {repoURL: __REPO__, targetRevision: main, path: "{{path}}"}
    destination: {name: right, namespace: __APP__}
    syncPolicy: {automated: {prune: true}}`)
	moves.App("old").WaitFor("sync", harness.Settled)
	uid := moves.UID("ConfigMap/moves")
	defer right.Proxy.DropEvents(faultproxy.Watches("applications"), nil).End()
	moves.Push(gitserver.Change{Remove: []string{"old/b.yaml"}, Write: harness.Files{"new/b.yaml": harness.ConfigMap("moves", "2")}})
	right.Eventually("the object to change hands", func() bool {
		obj := moves.Find("ConfigMap/moves")
		return obj == nil || strings.HasPrefix(obj.GetAnnotations()[api.AnnotationTrackingID], moves.Name+"-new:")
	})
	if obj := moves.Find("ConfigMap/moves"); obj == nil || obj.GetUID() != uid {
		t.Error("the object was deleted on its way to the new app")
	}
}

func TestAReplicaThatIsFrozenOrKilledIsTakenOverAndDoesNoHarm(t *testing.T) {
	t.Parallel()
	hooks := receiver.Start(t)
	left, right, _ := twoReplicas(t, harness.Options{Setup: notificationSettings(hooks, nil)})
	files := func(version string) harness.Files {
		return harness.Files{"job.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)), "a.yaml": harness.ConfigMap("a", version)}
	}
	// A message that the frozen replica has saved, and could not deliver.
	hooks.Set(receiver.Down)
	told := left.SyncedApp(valueFile("1"), harness.AutoSync, harness.To("right"), subscribe("on-deployed", "hook", ""))
	left.Eventually("a try to deliver", func() bool { return hooks.Tries() > 0 })
	app := left.NewApp(files("1"), harness.AutoSync, harness.To("right"))
	app.WaitRunning("migrate")
	first := app.WaitRecord("show the hook", func(op *model.Operation) bool { return op.Wait != nil })

	right.Process().Signal(syscall.SIGSTOP)
	hooks.Set(receiver.Up)
	left.Eventually("the app to say that its replica is silent", func() bool { return strings.Contains(left.Admin().Get("/api/v1/states"), "NoReplica") })
	left.Eventually("the takeover", func() bool { return left.Runs(app.Name) })
	app.Finish("migrate", kubelet.Succeed)
	app.WaitSynced()
	app.Commit(harness.Files{"job.yaml": "", "a.yaml": harness.ConfigMap("a", "2")})
	app.WaitSynced()

	mark := app.Mark()
	right.Process().Signal(syscall.SIGCONT)
	left.Eventually("the replica to join again, and get its shard back", func() bool { return right.Runs(app.Name) && !left.Runs(app.Name) })
	app.Refresh()
	stale := right.Writes(mark).Real().Where(func(w sandbox.Write) bool { return w.Resource != "leases" && w.Resource != "applications" })
	if len(stale) > 0 || len(app.Writes(mark).Real()) > 0 || app.Value("a") != "2" || len(app.Runs()) != 1 {
		t.Errorf("after the freeze, the hook has run %d times, the value is %s, and the replica wrote:\n%s", len(app.Runs()), app.Value("a"), stale)
	}
	if op := left.Record(first.ID); op.Phase != api.Succeeded || len(op.Steps()) < 2 {
		t.Errorf("the history has the operation that was taken over as %+v", op)
	}

	// The leader dies, and a request for one of its apps waits for the takeover.
	near := left.SyncedApp(valueFile("1"), harness.To("left"))
	left.Eventually("the message", func() bool { return len(hooks.With(told.Name)) > 0 })
	admin := right.Admin()
	left.Kill()
	admin.JSON(http.MethodGet, near.Route("?refresh=normal"), nil, nil)
	right.Eventually("the other replica to lead", func() bool { return strings.Contains(systemPart(right, "Replica 1").Detail, "It leads") })
	if sent := hooks.With(told.Name); len(sent) != 1 {
		t.Errorf("the notification was sent %d times", len(sent))
	}
}

func TestASingleProcessBecomesReplicasAndSyncsGoOnWithoutTheDatabase(t *testing.T) {
	t.Parallel()
	database := sandboxtest.Postgres(t)
	address := database.NewDatabase(t)
	single := harness.Start(t, harness.Options{})
	single.AddCluster("busy", false, "shard: '1'")
	idle := single.AddCluster("idle", false, "shard: '1'")
	app := single.SyncedApp(valueFile("1"), harness.AutoSync, harness.To("idle"))
	before := app.WaitRecord("end", func(op *model.Operation) bool { return !op.Running() })
	hooked := single.NewApp(harness.Files{"job.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)), "a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync, harness.To("busy"))
	hooked.WaitRunning("migrate")

	first := harness.Start(t, harness.Options{Cluster: single.Cluster, Namespace: single.Namespace, Flags: harness.ReplicaFlags(address)})
	first.Eventually("the replica to wait", func() bool { return strings.Contains(first.System().ReadOnly, "is no replica") })
	single.Stop()
	if moved := single.Run("move-history", "--data-dir", single.DataDir, "--database-url", address); moved.Code != 0 || !strings.Contains(moved.Stdout, "Operations: 2.") {
		t.Fatalf("move-history: %+v", moved)
	}
	first.Eventually("the replica to take over", func() bool { return first.Runs(app.Name) && first.Runs(hooked.Name) })
	single.Start()
	if !strings.Contains(single.System().ReadOnly, "replicas run") || len(first.Record(before.ID).Steps()) == 0 {
		t.Errorf("the single process says %q, and the history has %+v", single.System().ReadOnly, first.Record(before.ID))
	}

	second := first.Another()
	first.Eventually("the idle cluster to move", func() bool { return second.Runs(app.Name) && !first.Runs(app.Name) })
	if second.Runs(hooked.Name) {
		t.Error("a cluster has moved in the middle of an operation")
	}
	hooked.Finish("migrate", kubelet.Succeed)
	first.Eventually("the other to follow", func() bool { return second.Runs(hooked.Name) })
	first.Eventually("one replica and the standby to watch the cluster", func() bool { return idle.Open(faultproxy.Watches("configmaps")) == 2 })

	database.Stop()
	first.Eventually("the System page to say so", func() bool { return strings.Contains(systemPart(first, "History").Error, "Syncs go on") })
	commit := app.Repo.Commit(valueFile("2"))
	first.Webhook(app.Repo.URL)
	op := app.WaitSyncOf(commit)
	database.Start()
	first.Eventually("the history to catch up", func() bool {
		resp := first.Admin().Do(http.MethodGet, "/api/v1/operations/"+op.ID(), nil)
		return harness.HoldsAll(resp.Body, "Succeeded", `"steps"`) && systemPart(first, "History").Error == ""
	})

	first.Stop()
	second.Stop()
	single.Eventually("the single process to write again", func() bool { return single.System().ReadOnly == "" })
}

func TestARecordThatComesLateLeavesNoOperationRunning(t *testing.T) {
	t.Parallel()
	address := sandboxtest.Postgres(t).NewDatabase(t)
	h := harness.Start(t, harness.Options{Flags: harness.ReplicaFlags(address)})
	app := h.SyncedApp(valueFile("1"), harness.AutoSync)
	last := app.WaitRecord("end", func(op *model.Operation) bool { return !op.Running() })
	hooked := h.NewApp(harness.Files{"job.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync)), "a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync)
	hooked.WaitRunning("migrate")
	running := hooked.WaitRecord("run", (*model.Operation).Running)

	// This is what a replica sends that has come back with records that it could not send before.
	late, err := store.Open(t.Context(), t.TempDir(), address)
	scope.Check(t, err)
	defer func() { scope.Check(t, late.Close()) }()
	ends := map[string]api.OperationPhase{last.ID: api.Succeeded, "forgotten": api.Error, "of-no-app": api.Error}
	for id := range ends {
		op := &model.Operation{ID: id, App: app.Name, Project: "default", Kind: last.Kind, Phase: api.Running, StartedAt: last.StartedAt, RecordedAt: time.Now()}
		if id == "of-no-app" {
			op.App = "removed"
		}
		scope.Check(t, late.SaveOperation(t.Context(), op))
	}
	for id, phase := range ends {
		h.Eventually("the end of "+id, func() bool {
			op, err := late.Operation(t.Context(), id)
			return err == nil && op.Phase == phase
		})
	}
	if op, err := late.Operation(t.Context(), running.ID); err != nil || !op.Running() || len(op.Steps()) == 0 {
		t.Errorf("the sync that does run is recorded as %+v (%v)", op, err)
	}
}
