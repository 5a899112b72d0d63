package e2e

import (
	"fmt"
	"testing"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/gitea"
	"headway/test/sandbox/sandboxtest"
)

func TestGeneratorsOnGitea(t *testing.T) {
	t.Parallel()
	g, h := gitea.Start(t, sandboxtest.Program(t, "gitea")), harness.Shared(t)
	h.Kube.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: gitea-token}, stringData: {token: "` + g.Token() + `"}}`)
	g.Post("/orgs", map[string]any{"username": "acme", "visibility": "private"})
	for _, name := range []string{"shop", "cart", "docs", "empty"} {
		g.Post("/orgs/acme/repos", map[string]any{"name": name, "private": true, "default_branch": "main", "auto_init": name != "empty"})
	}
	for _, name := range []string{"shop", "cart"} {
		g.Post("/repos/acme/"+name+"/contents/k8s/a.yaml", map[string]any{"content": []byte("{}")})
	}
	for _, branch := range []string{"fix/a", "fix/b", "fix/c"} {
		g.Post("/repos/acme/shop/contents/change", map[string]any{"content": []byte(branch), "new_branch": branch})
		g.Post("/repos/acme/shop/pulls", map[string]any{"title": branch, "head": branch, "base": "main"})
	}
	access := fmt.Sprintf(`owner: acme, api: "http://%s/", tokenRef: {secretName: gitea-token, key: token}`, g.Host)
	named := func(name string) string {
		return `template: {metadata: {name: "__APP__-` + name + `"}, spec: {project: default, source: {repoURL: __REPO__, path: apps/a}, destination: {name: in-cluster, namespace: __APP__}}}` + "\n"
	}
	// Gitea's pages hold two items each.
	h.NewSet(appDirectories("1", "a"), named("{{number}}-{{branch_slug}}-{{author}}")+`generators: [{pullRequest: {gitea: {repo: shop, `+access+`}}}]`).
		WaitApps("1-fix-a-ci", "2-fix-b-ci", "3-fix-c-ci")
	h.NewSet(appDirectories("1", "a"), named("{{repository}}")+`generators: [{scmProvider: {gitea: {`+access+`}}}]`).WaitApps("cart", "docs", "shop")
	set := h.NewSet(appDirectories("1", "a"), named("{{repository}}-{{branchNormalized}}")+
		`generators: [{scmProvider: {gitea: {allBranches: true, `+access+`}, filters: [{pathsExist: [k8s]}], requeueAfterSeconds: 2}}]`)
	all := []string{"cart-main", "shop-fix-a", "shop-fix-b", "shop-fix-c", "shop-main"}
	set.WaitApps(all...)
	h.Kube.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: gitea-token}, stringData: {token: revoked}}`)
	if set.WaitCondition(api.ErrorOccurred, true, "Gitea", "401"); len(set.Apps()) != len(all) {
		t.Errorf("only %v are left", set.Apps())
	}
}

func TestClusterDecisionsChooseTheApps(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	group := h.Namespace + ".example.com"
	h.Kube.Apply(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: placements.` + group + `}, spec: {group: ` + group + `, scope: Namespaced,
  names: {kind: Placement, plural: placements}, versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}}`)
	decide := func(status string) {
		h.Kube.Apply(`{apiVersion: ` + group + `/v1, kind: Placement, metadata: {name: shop, labels: {team: shop}}, status: ` + status + `}`)
	}
	decide("{decisions: [{clusterName: in-cluster, tier: 1}, {clusterName: second, tier: 2}, {clusterName: unregistered, tier: 3}]}")
	h.Kube.Apply(harness.Documents(harness.ClusterSecret("second", h.Cluster.Config),
		`{apiVersion: v1, kind: ConfigMap, metadata: {name: placements}, data: {apiVersion: `+group+`/v1, kind: placements, statusListKey: decisions, matchKey: clusterName}}`))
	set := h.NewSet(appDirectories("1", "a"), `generators: [{clusterDecisionResource: {configMapRef: placements, labelSelector: {matchLabels: {team: shop}}, requeueAfterSeconds: 1}}]
template: {metadata: {name: "__APP__-{{name}}-{{tier}}"}, spec: {project: default, source: {repoURL: __REPO__, path: apps/a}, destination: {server: "{{server}}", namespace: __APP__}}}`)
	set.WaitApps("in-cluster-1", "second-2")
	decide("{phase: deciding}")
	if set.WaitCondition(api.ErrorOccurred, true, "no list in status.decisions"); len(set.Apps()) != 2 {
		t.Errorf("only %v are left", set.Apps())
	}
	decide("{decisions: [{clusterName: second, tier: 2}]}")
	set.WaitApps("second-2")
}
