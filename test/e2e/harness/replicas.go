package harness

import (
	"net/http"
	"strings"

	"headway/syncer/api"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
)

// ReplicaFlags make a Headway a replica, with its history in this database.
func ReplicaFlags(databaseURL string) []string {
	return []string{"--database-url", databaseURL, "--replica-listen", "127.0.0.1:0"}
}

// Another starts a second Headway on the same control namespace, with the same flags.
func (h *Headway) Another() *Headway {
	h.t.Helper()
	return Start(h.t, Options{Cluster: h.Cluster, Namespace: h.Namespace, Flags: h.Flags, Proxied: h.Proxy != nil})
}

// AddCluster registers another address of the test's cluster, with more keys for its Secret such as "shard: '1'".
// Unless it is an alias, it does not tell which cluster it is, and so passes for another.
func (h *Headway) AddCluster(name string, alias bool, keys ...string) *faultproxy.Proxy {
	h.t.Helper()
	proxy, config := sandboxtest.Proxy(h.t, h.Cluster.User(h.User, sandbox.Admins))
	if !alias {
		proxy.Fail(func(r faultproxy.Request) bool { return r.Resource == "namespaces" && r.Name == "kube-system" }, http.StatusForbidden)
	}
	secret := ClusterSecret(name, config)
	for _, key := range keys {
		secret += "  " + key + "\n"
	}
	h.Kube.Apply(secret)
	return proxy
}

// To sends an app to the cluster of this name.
func To(cluster string) AppOption {
	return func(app *api.Application) { app.Spec.Destination.Server, app.Spec.Destination.Name = "", cluster }
}

// Runs reports whether this process runs an app, going by its metrics.
func (h *Headway) Runs(app string) bool {
	h.t.Helper()
	return strings.Contains(h.Admin().Get("/metrics"), `argocd_app_orphaned_resources_count{name="`+app+`"`)
}
