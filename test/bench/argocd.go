package bench

import (
	"net/http"
	"path/filepath"
	"strings"

	"headway/test/e2e/harness"
	"headway/test/sandbox/child"
	"headway/test/sandbox/scope"
)

const argoSetup = `
{apiVersion: v1, kind: Secret, metadata: {name: argocd-secret}}
---
apiVersion: argoproj.io/v1alpha1
kind: AppProject
metadata: {name: default}
spec:
  sourceRepos: ["*"]
  destinations: [{server: "*", namespace: "*"}]
`

// argoCD runs the fleet under Argo CD, at its default settings.
func (r *run) argoCD(t scope.T) {
	if r.ArgoCD != "" {
		r.peer(t, "Argo CD", func(g *rig) { g.startArgoCD(r.ArgoCD) })
	}
}

// startArgoCD runs its controller, repository server, API server and Redis in Headway's place.
// They need redis-server, git, helm, kustomize and Argo CD's git-verify-wrapper.sh on PATH.
func (g *rig) startArgoCD(path string) {
	path, err := filepath.Abs(path)
	scope.Check(g.t, err)
	g.Kube.Apply(harness.Documents(harness.Settings(nil), argoSetup))
	start := func(name, program string, args ...string) {
		g.startPeer(name, program, []string{"ARGOCD_BINARY_NAME=" + name, "ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false"}, args...)
	}
	redis, repos, web := g.port(), g.port(), g.URL[strings.LastIndex(g.URL, ":")+1:]
	common := []string{"--redis=" + loopback + ":" + redis, "--repo-server=" + loopback + ":" + repos, "--namespace=" + g.Namespace}
	start("redis", "redis-server", "--bind", loopback, "--port", redis, "--save", "", "--appendonly", "no")
	start("argocd-repo-server", path, common[0], "--address="+loopback, "--port="+repos, "--metrics-address="+loopback, "--metrics-port="+g.port())
	start("argocd-server", path, append(common, "--insecure", "--address="+loopback, "--port="+web, "--metrics-address="+loopback, "--metrics-port="+g.port())...)
	g.Eventually("Argo CD's API server", func() bool {
		resp, err := g.Anonymous().Try(http.MethodGet, "/healthz", nil)
		return err == nil && resp.Code == http.StatusOK
	})
	metrics := g.port()
	start("argocd-application-controller", path, append(common, "--metrics-port="+metrics)...)
	g.Eventually("Argo CD's controller", func() bool { return child.Listening(metrics) })
}
