package bench

import (
	"fmt"
	"net/http"
	"os"
	"os/exec"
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
	if r.ArgoCD == "" {
		return
	}
	floor := r.floor(t, r.Apps)
	g := newRig(t, r.Apps)
	g.startArgoCD(r.ArgoCD)
	first := g.syncFleet()
	r.report(fmt.Sprintf("Argo CD: first sync of %d apps", r.Apps), "", "%s", inFloors(first.wall, floor))
	r.report("Argo CD: its CPU time for that", "", "%s", inFloors(first.cpu, floor))
	r.report("Argo CD: peak memory", "", "%.0f MiB", first.peak.MiB)
	latencies, _ := g.commitToOne()
	r.report("Argo CD: a commit to one app of the fleet, webhook to Synced", "", "%s", latencies)
}

// startArgoCD runs its controller, repository server, API server and Redis in Headway's place.
// They need redis-server, git, helm, kustomize and Argo CD's git-verify-wrapper.sh on PATH.
func (g *rig) startArgoCD(path string) {
	path, err := filepath.Abs(path)
	scope.Check(g.t, err)
	g.Kube.Apply(harness.Documents(harness.Settings(nil), argoSetup))
	home := g.t.TempDir()
	port := func() string {
		port, err := child.ReservePort()
		scope.Check(g.t, err)
		return port
	}
	start := func(name, program string, args ...string) {
		cmd := exec.Command(program, args...)
		cmd.Dir, cmd.Env = home, []string{
			"ARGOCD_BINARY_NAME=" + name, "ARGOCD_FAKE_IN_CLUSTER=true", "ARGOCD_GPG_ENABLED=false",
			"KUBECONFIG=" + g.Kubeconfig, "HOME=" + home, "TMPDIR=" + home, "PATH=" + os.Getenv("PATH"),
		}
		process, err := child.Start(cmd, filepath.Join(home, name+".log"))
		scope.Check(g.t, err)
		g.pids = append(g.pids, process.PID())
		g.t.Cleanup(func() {
			if process.Ended() {
				g.t.Errorf("%s exited:\n%s", name, process.Tail(10))
			}
			process.Kill()
		})
	}
	const loopback = "127.0.0.1"
	redis, repos, web := port(), port(), g.URL[strings.LastIndex(g.URL, ":")+1:]
	common := []string{"--redis=" + loopback + ":" + redis, "--repo-server=" + loopback + ":" + repos, "--namespace=" + g.Namespace}
	start("redis", "redis-server", "--bind", loopback, "--port", redis, "--save", "", "--appendonly", "no")
	start("argocd-repo-server", path, common[0], "--address="+loopback, "--port="+repos, "--metrics-address="+loopback, "--metrics-port="+port())
	start("argocd-server", path, append(common, "--insecure", "--address="+loopback, "--port="+web, "--metrics-address="+loopback, "--metrics-port="+port())...)
	g.Eventually("Argo CD's API server", func() bool {
		resp, err := g.Anonymous().Try(http.MethodGet, "/healthz", nil)
		return err == nil && resp.Code == http.StatusOK
	})
	metrics := port()
	start("argocd-application-controller", path, append(common, "--metrics-port="+metrics)...)
	g.Eventually("Argo CD's controller", func() bool { return child.Listening(metrics) })
}
