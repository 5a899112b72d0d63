package bench

import (
	"fmt"
	"maps"
	"strings"
	"time"

	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

const (
	// window is how long a share of a core is measured.
	window                = 10 * time.Second
	pagesApps, openPages  = 300, 100
	smallApp, largeApp    = 10, 2000
	installedCRDs, askers = 300, 30
)

// gaugeKind is a kind whose health message is in its status, where a patch can change it.
const gaugeKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gauges.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {kind: Gauge, plural: gauges}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]
`

const gauge = "{apiVersion: example.com/v1, kind: Gauge, metadata: {name: gauge}}"

func (g *rig) installGauge() {
	g.Kube.Apply(gaugeKind)
	g.Kube.Apply(harness.Settings(map[string]string{
		"resource.customizations.health.example.com_Gauge": `return {status = "Healthy", message = obj.status and obj.status.reading or ""}`,
	}))
}

// churn is a way in which one object keeps changing.
type churn struct{ what, ref, patch string }

var churns = []churn{
	{"an annotation", "ConfigMap/config-0", "metadata: {annotations: {example.com/tick: %q}}"},
	{"a health message", "Gauge/gauge", "status: {reading: %q}"},
}

// shareDuring is Headway's share of a core while an object of an app changes.
func (g *rig) shareDuring(app int, c churn, perSecond int) float64 {
	kube, tick := g.Kube.In(appName(app)), time.NewTicker(time.Second/time.Duration(perSecond))
	defer tick.Stop()
	time.Sleep(4 * settlePause)
	return g.share(func() {
		for end := time.Now().Add(window); time.Now().Before(end); {
			kube.Patch(c.ref, fmt.Sprintf(c.patch, (<-tick.C).Format(time.RFC3339Nano)))
		}
	})
}

// pages measures what open pages and streams cost while one app keeps changing.
func (r *run) pages(t scope.T) {
	g, files := newRig(t, pagesApps), harness.Files{"apps/" + appName(0) + "/gauge.yaml": gauge}
	g.installGauge()
	for i := range g.apps {
		maps.Copy(files, appFiles(i, "0"))
	}
	g.startHeadway()
	g.firstSync(files)
	measure := func(what string) {
		defer r.profile(g, "pages")()
		r.report(fmt.Sprintf("%d apps and %s, while one object changes 4 times a second", pagesApps, what), "10% of a core",
			"%.1f%% for %s; %.1f%% for %s", g.shareDuring(0, churns[0], 4), churns[0].what, g.shareDuring(0, churns[1], 4), churns[1].what)
	}
	measure("no page")
	for _, c := range []struct {
		what string
		open func(*harness.Client, int)
	}{
		{"lists of apps", func(c *harness.Client, _ int) { c.Live("/apps") }},
		{"pages of that app", func(c *harness.Client, _ int) { c.Live("/apps/" + appName(0)) }},
		{"pages of that app, all different", func(c *harness.Client, i int) { c.Live(fmt.Sprint("/apps/", appName(0), "?view=", i)) }},
		{"pages of other apps", func(c *harness.Client, i int) { c.Live("/apps/" + appName(i+1)) }},
		{"API streams of all apps", func(c *harness.Client, _ int) { c.Stream("/api/v1/stream/applications") }},
	} {
		scope.Check(t, scope.Run(t.Context(), "pages", func(t scope.T) {
			admin := g.For(t).Admin()
			for i := range openPages {
				c.open(admin, i)
			}
			measure(fmt.Sprint(openPages, " ", c.what))
		}))
	}
}

// churn compares what one restless object costs in a small app and in a large one.
func (r *run) churn(t scope.T) {
	g, files := newRig(t, 2), harness.Files{}
	g.installGauge()
	for app, size := range []int{smallApp, largeApp} {
		manifests := []string{gauge}
		for i := range size - 1 {
			manifests = append(manifests, configMap(fmt.Sprint("config-", i), ""))
		}
		files["apps/"+appName(app)+"/all.yaml"] = harness.Documents(manifests...)
	}
	g.startHeadway()
	g.firstSync(files)
	defer r.profile(g, "churn")()
	for _, c := range churns {
		r.report(fmt.Sprintf("Changes of %s, 20 a second, in an app of %d objects and in one of %d", c.what, smallApp, largeApp), "at most twice as much",
			"%.1f%% and %.1f%% of a core", g.shareDuring(0, c, 20), g.shareDuring(1, c, 20))
	}
}

// crds counts the renders of charts that ask about one API, while another app installs many others.
func (r *run) crds(t scope.T) {
	g, files := newRig(t, askers+1), harness.Files{"apps/" + appName(askers) + "/first.yaml": configMap("first", "")}
	for i := range askers {
		maps.Copy(files, harness.Files{
			"Chart.yaml":            "apiVersion: v2\nname: asker\nversion: 1.0.0\n",
			"templates/answer.yaml": harness.ConfigMap("answer", "{{ .Capabilities.APIVersions.Has `monitoring.coreos.com/v1` }}"),
		}.Under("apps/"+appName(i)))
	}
	g.startHeadway()
	g.firstSync(files)
	kinds := make([]string, installedCRDs)
	for i := range kinds {
		kinds[i] = strings.NewReplacer("gauges", fmt.Sprint("kinds", i), "Gauge", fmt.Sprint("Kind", i)).Replace(gaugeKind)
	}
	before := g.System().Renders.Renders
	commit, _ := g.push(harness.Files{"apps/" + appName(askers) + "/kinds.yaml": harness.Documents(kinds...)})
	g.awaitAll(commit)
	time.Sleep(window)
	r.report(fmt.Sprintf("Renders while one app installs %d CRDs, beside %d charts that ask about another API", installedCRDs, askers), "1",
		"%d", g.System().Renders.Renders-before)
}
