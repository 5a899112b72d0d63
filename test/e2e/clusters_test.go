package e2e

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/kubelet"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

func onCluster(name string) harness.AppOption {
	return func(app *api.Application) { app.Spec.Destination.Server, app.Spec.Destination.Name = "", name }
}

func valueFile(value string) harness.Files {
	return harness.Files{"a.yaml": harness.ConfigMap("a", value)}
}

func serversOf(system *model.System) []string {
	var servers []string
	for _, cluster := range system.Clusters {
		servers = append(servers, cluster.Server)
	}
	slices.Sort(servers)
	return servers
}

// startTunnel runs an HTTP proxy that leads to one address, and counts its tunnels.
func startTunnel(t *testing.T, address string) (url string, tunnels *atomic.Int32) {
	tunnels = &atomic.Int32{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		far, err := net.Dial("tcp", address)
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadGateway)
			return
		}
		defer func() { _ = far.Close() }()
		near, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			return
		}
		defer func() { _ = near.Close() }()
		tunnels.Add(1)
		fmt.Fprint(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(near, far) }()
		_, _ = io.Copy(far, near)
	}))
	t.Cleanup(server.Close)
	return server.URL, tunnels
}

func TestSecondClusterWithEachCredential(t *testing.T) {
	t.Parallel()
	far := sandboxtest.Private(t, sandbox.Options{Bare: true})
	h := harness.Start(t, harness.Options{})
	app := h.NewApp(valueFile("0"), harness.AutoSync, harness.SyncOptions("CreateNamespace=true"), func(app *api.Application) {
		app.Spec.Destination.Server = far.Config.Host
	})
	app.WaitCondition(api.InvalidSpecError, "not registered")

	pair, err := far.Certificate("by-certificate", sandbox.Admins)
	scope.Check(t, err)
	cat, err := exec.LookPath("cat")
	scope.Check(t, err)
	credentials := filepath.Join(t.TempDir(), "credentials")
	scope.Check(t, os.WriteFile(credentials, fmt.Appendf(nil,
		`{"apiVersion": "client.authentication.k8s.io/v1beta1", "kind": "ExecCredential", "status": {"token": %q}}`, far.Token("by-command", sandbox.Admins)), 0o600))
	tunnel, tunnels := startTunnel(t, strings.TrimPrefix(far.Config.Host, "https://"))
	type keys = map[string]any
	trust := keys{"caData": far.Config.CAData}
	register := func(config keys) {
		text, err := json.Marshal(config)
		scope.Check(t, err)
		h.Kube.Apply(fmt.Sprintf("apiVersion: v1\nkind: Secret\nmetadata: {name: far, labels: {argocd.argoproj.io/secret-type: cluster}}\n"+
			"stringData: {name: far, server: %q, config: %q}", far.Config.Host, text))
	}
	for _, c := range []struct {
		user   string
		config keys
	}{
		{"by-token", keys{"tlsClientConfig": trust, "bearerToken": far.Token("by-token", sandbox.Admins)}},
		{"by-certificate", keys{"tlsClientConfig": keys{"caData": far.Config.CAData, "certData": pair.Cert, "keyData": pair.Key}}},
		{"by-command", keys{"tlsClientConfig": trust, "execProviderConfig": keys{"command": cat, "args": []string{credentials}}}},
		{"by-proxy", keys{"tlsClientConfig": trust, "bearerToken": far.Token("by-proxy", sandbox.Admins), "proxyUrl": tunnel}},
	} {
		register(keys{"tlsClientConfig": trust, "bearerToken": "expired"})
		app.WaitCondition(api.ComparisonError, "cluster far", "credentials were refused")
		register(c.config)
		app.Commit(valueFile(c.user))
		app.WaitSynced()
		writes, err := far.Writes(0)
		scope.Check(t, err)
		if len(writes.By(c.user).To("configmaps").Real()) == 0 {
			t.Errorf("want a write %s among:\n%s", c.user, writes)
		}
	}
	if tunnels.Load() == 0 || h.Kube.Exists("Namespace/"+app.Name) {
		t.Errorf("%d tunnels were opened, want some, and nothing made in the local cluster", tunnels.Load())
	}
	h.Kube.Delete("Secret/far")
	app.WaitCondition(api.InvalidSpecError, "not registered")
	sandboxtest.Connect(t, far.Config).In(app.Name).Get("ConfigMap/a")
}

func TestAppFollowsItsClusterToANewAddress(t *testing.T) {
	t.Parallel()
	shared := sandboxtest.Shared(t)
	first, viaFirst := sandboxtest.Proxy(t, shared.Config)
	second, viaSecond := sandboxtest.Proxy(t, shared.Config)
	h := harness.Start(t, harness.Options{Setup: harness.ClusterSecret("far", viaFirst)})
	app := h.SyncedApp(valueFile("1"), harness.SelfHeal, onCluster("far"))

	h.Kube.Apply(harness.ClusterSecret("far", viaSecond))
	h.Eventually("the old address to be left", func() bool { return first.Connections() == 0 && second.Open(faultproxy.Watches()) > 0 })
	cut := first.Cut(faultproxy.All)
	app.CommitAndWait(valueFile("2"))
	app.Patch("ConfigMap/a", "data: {value: drifted}")
	h.Eventually("the heal", func() bool { return app.Value("a") == "2" })
	if servers := serversOf(h.System()); cut.Hits() > 0 || !slices.Equal(servers, []string{second.URL, api.LocalServer}) {
		t.Errorf("the old address was tried %d times, and the clusters are %v", cut.Hits(), servers)
	}
}

func TestSyncOutlivesARotationOfCredentials(t *testing.T) {
	t.Parallel()
	shared := sandboxtest.Shared(t)
	proxy, via := sandboxtest.Proxy(t, shared.Config)
	h := harness.Start(t, harness.Options{Setup: harness.ClusterSecret("far", via)})
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "job.yaml": harness.Job("migrate", "db:hang", harness.Hook(api.PreSync))}, onCluster("far"))
	wait := app.StartSync()
	app.WaitRunning("migrate")

	user, lists := sandboxtest.UniqueName(t), len(proxy.Seen(faultproxy.Verb("list").And(faultproxy.Resource("jobs"))))
	via.BearerToken = shared.Token(user, sandbox.Admins)
	h.Kube.Apply(harness.ClusterSecret("far", via))
	h.Eventually("the new connection", func() bool { return len(proxy.Seen(faultproxy.Verb("list").And(faultproxy.Resource("jobs")))) > lists })
	mark := app.Mark()
	app.Finish("migrate", kubelet.Succeed)
	op := wait()
	writes, err := shared.Writes(mark)
	scope.Check(t, err)
	if made := writes.By(user).Creations(); op.Phase != api.Succeeded || fmt.Sprint(made.Names()) != "[a]" {
		t.Errorf("the new credentials made %v, want the ConfigMap alone\n%s", made.Names(), op.Timeline())
	}
}

func TestNamespaceWithoutRightsFailsAlone(t *testing.T) {
	t.Parallel()
	shared, user := sandboxtest.Shared(t), sandboxtest.UniqueName(t)
	h := harness.Start(t, harness.Options{})
	open, closed := h.NewApp(valueFile("1"), harness.AutoSync, onCluster("far")), h.NewApp(valueFile("1"), harness.AutoSync, onCluster("far"))
	closed.Apply(harness.ConfigMap("old", "1", harness.Annotation{Key: api.AnnotationTrackingID, Value: closed.Name + ":/ConfigMap:" + closed.Name + "/old"}))
	grant := "apiVersion: rbac.authorization.k8s.io/v1\nkind: RoleBinding\nmetadata: {name: headway}\n" +
		"roleRef: {kind: ClusterRole, name: cluster-admin}\nsubjects: [{kind: User, name: " + user + "}]"
	open.Apply(grant)
	h.Kube.Apply(harness.ClusterSecret("far", shared.User(user)) + "  namespaces: " + open.Name + "," + closed.Name)

	open.WaitSynced()
	closed.WaitCondition(api.ComparisonError, "cannot list", "ConfigMap", closed.Name)
	open.CommitAndWait(valueFile("2"))
	if op := closed.Sync(harness.Prune); op.Phase == api.Succeeded || !closed.Exists("ConfigMap/old") || open.Value("a") != "2" {
		t.Errorf("want a sync in the one namespace, and no prune in the other\n%s", op.Timeline())
	}
	closed.Apply(grant)
	closed.WaitSynced()
}

// ownGoroutines counts Headway's goroutines by the function of its own that each began in.
func ownGoroutines(t *testing.T, h *harness.Headway) map[string]int {
	zipped := h.Admin().Get("/api/v1/system/bundle")
	bundle, err := zip.NewReader(strings.NewReader(zipped), int64(len(zipped)))
	scope.Check(t, err)
	stacks, err := fs.ReadFile(bundle, "goroutines.txt")
	scope.Check(t, err)
	counts := map[string]int{}
	for stack := range strings.SplitSeq(string(stacks), "\n\n") {
		frames := regexp.MustCompile(`headway/syncer[\w/]*\.[\w.]*(\(\*\w+\)[\w.]*)?`).FindAllString(stack, -1)
		if len(frames) > 0 {
			count := 1
			_, _ = fmt.Sscanf(stack, "%d @", &count) // Equal stacks may be listed once, with their number.
			counts[frames[len(frames)-1]] += count
		}
	}
	return counts
}

func TestRemovedAppsAndClustersLeaveNothing(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Proxied: true})
	for _, resource := range []string{"applications", "applicationsets", "appprojects", "secrets", "configmaps", "deployments", "statefulsets"} {
		h.Eventually("the control cluster's watch of "+resource, func() bool { return h.Proxy.Open(faultproxy.Watches(resource)) > 0 })
	}
	before := ownGoroutines(t, h)
	proxy, via := sandboxtest.Proxy(t, h.Cluster.Config)
	h.Kube.Apply(harness.ClusterSecret("far", via))
	files := harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "web.yaml": harness.Deployment("web", "web:1")}
	for _, app := range []*harness.App{h.SyncedApp(files, onCluster("far"), harness.Cascade), h.SyncedApp(files, harness.Cascade)} {
		app.DeleteApp()
		app.WaitAppGone()
	}
	h.Eventually("the watches to end", func() bool { return proxy.Open(faultproxy.Watches())+h.Proxy.Open(faultproxy.Watches("pods")) == 0 })
	h.Kube.Delete("Secret/cluster-far")
	h.Eventually("the connections to close", func() bool { return proxy.Connections() == 0 })
	var after map[string]int
	if !sandboxtest.Poll(t.Context(), sandboxtest.Timeout, func() bool {
		after = ownGoroutines(t, h)
		return !slices.ContainsFunc(slices.Collect(maps.Keys(after)), func(name string) bool { return after[name] > before[name] })
	}) || len(before) == 0 {
		t.Errorf("the goroutines were\n%v\nand are now\n%v", before, after)
	}
}
