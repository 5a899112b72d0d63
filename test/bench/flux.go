package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/test/e2e/harness"
	"headway/test/sandbox/child"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

const fluxRepository = `
apiVersion: source.toolkit.fluxcd.io/v1
kind: GitRepository
metadata: {name: fleet}
spec: {url: %q, ref: {branch: main}, interval: 3m}
`

const fluxApp = `
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: %[1]s}
spec:
  sourceRef: {kind: GitRepository, name: fleet}
  path: apps/%[1]s
  targetNamespace: %[1]s
  prune: true
  wait: true
  interval: 10m
`

var fluxApps = schema.GroupVersionResource{Group: "kustomize.toolkit.fluxcd.io", Version: "v1", Resource: "kustomizations"}

// flux runs the fleet under Flux, at its default settings.
func (r *run) flux(t scope.T) {
	if r.Flux != "" {
		r.peer(t, "Flux", func(g *rig) { g.startFlux(r.Flux) })
	}
}

// startFlux runs source-controller and kustomize-controller in Headway's place. dir holds them and their CRDs.
func (g *rig) startFlux(dir string) {
	dir, err := filepath.Abs(dir)
	scope.Check(g.t, err)
	crds, _ := filepath.Glob(filepath.Join(dir, "*.yaml")) // With none, the controllers say what is missing.
	for _, file := range crds {
		text, err := os.ReadFile(file)
		scope.Check(g.t, err)
		g.Kube.Apply(string(text))
	}
	g.Follow(fluxApps, g.Namespace, func(app *unstructured.Unstructured) {
		// It names a revision as applied once that is healthy.
		applied, _, _ := unstructured.NestedString(app.Object, "status", "lastAppliedRevision")
		g.settled.set(app.GetName(), strings.TrimPrefix(applied, "main@sha1:"))
	})
	storage := loopback + ":" + g.port()
	for program, args := range map[string][]string{
		"source-controller":    {"--storage-path=" + g.t.TempDir(), "--storage-addr=" + storage, "--storage-adv-addr=" + storage},
		"kustomize-controller": nil,
	} {
		health := g.port()
		g.startPeer(program, filepath.Join(dir, program), []string{"RUNTIME_NAMESPACE=" + g.Namespace},
			append(args, "--metrics-addr=0", "--health-addr="+loopback+":"+health)...)
		g.Eventually(program, func() bool { return child.Listening(health) })
	}
	time.Sleep(settlePause)

	g.controller = controller{
		resource: fluxApps,
		// These two controllers render no chart.
		files: func(i int, version string) harness.Files { return tools[i%2](version).Under("apps/" + appName(i)) },
		declare: func(i int) *unstructured.Unstructured {
			return sandboxtest.Parse(g.t, fmt.Sprintf(fluxApp, appName(i)))[0]
		},
		// This is what Flux's receiver does with a webhook.
		notify: func() {
			g.Kube.Patch("GitRepository/fleet", fmt.Sprintf(`{"metadata": {"annotations": {"reconcile.fluxcd.io/requestedAt": %q}}}`, time.Now()))
		},
	}
	// The repository is fetched before the clock starts, as a Kustomization that finds no artifact waits for half a minute.
	g.ready = func() {
		g.Kube.Apply(fmt.Sprintf(fluxRepository, g.repo.URL))
		g.Eventually("Flux to fetch the repository", func() bool {
			_, fetched, _ := unstructured.NestedMap(g.Kube.Get("GitRepository/fleet").Object, "status", "artifact")
			return fetched
		})
	}
}
