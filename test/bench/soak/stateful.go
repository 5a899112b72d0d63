package soak

import (
	"fmt"
	"net/http"

	"headway/test/e2e/harness"
	"headway/test/sandbox/gitserver"
)

// The apps whose live values are worth more than what git would put in their place. Each has a namespace of its name.
const (
	// chartApp has a chart with a random password.
	chartApp = "chart"
	// tunedApp has a field that a person changed, and that only argocd-cm tells selfHeal to ignore.
	tunedApp = "tuned"
)

// settings has a short poll, as a webhook can be lost here.
var settings = harness.Settings(map[string]string{
	"timeout.reconciliation": "10s", "timeout.reconciliation.jitter": "2s",
	"resource.customizations.ignoreDifferences.all": "jsonPointers: [/data/tuned]",
})

// stateful is the repository of those two apps.
type stateful struct {
	repo    *gitserver.Repo
	version int
}

func (c *campaign) createStateful() {
	c.stateful = &stateful{repo: c.Git.Repo(c.t, "stateful")}
	c.push(c.stateful.repo, gitserver.Change{Write: harness.Files{
		chartApp + "/Chart.yaml":            "{apiVersion: v2, name: db, version: 1.0.0}",
		chartApp + "/values.yaml":           "version: 0",
		chartApp + "/templates/config.yaml": harness.ConfigMap("config", "{{ .Values.version }}"),
		chartApp + "/templates/secret.yaml": "apiVersion: v1\nkind: Secret\nmetadata: {name: db}\ndata:\n  password: {{ randAlphaNum 16 | b64enc }}\n",
		tunedApp + "/tuned.yaml":            "{apiVersion: v1, kind: ConfigMap, metadata: {name: tuned}, data: {tuned: git}}",
	}})
	for _, name := range []string{chartApp, tunedApp} {
		c.Kube.CreateNamespace(name)
		c.createApp(name, c.stateful.repo)
	}
	tuned := c.Kube.In(tunedApp)
	tuned.WaitExists("ConfigMap/tuned")
	c.App(tunedApp, tunedApp).WaitSynced()
	tuned.Patch("ConfigMap/tuned", "data: {tuned: "+tunedByHand+"}")
}

func (c *campaign) commitChart() {
	c.stateful.version++
	c.note("commit to the chart", "")
	c.push(c.stateful.repo, gitserver.Change{Write: harness.Files{chartApp + "/values.yaml": fmt.Sprint("version: ", c.stateful.version)}})
}

func (c *campaign) hardRefreshChart() {
	c.request("hard refresh", chartApp, http.MethodGet, "?refresh=hard", nil)
}

func (c *campaign) whyStatefulBehind() string {
	for _, name := range []string{chartApp, tunedApp} {
		if app := c.App(name, name).Application(); !atRest(app) {
			return name + " " + describe(app)
		}
	}
	if c.App(chartApp, chartApp).Value("config") != fmt.Sprint(c.stateful.version) {
		return fmt.Sprintf("%s lacks version %d of its objects", chartApp, c.stateful.version)
	}
	return ""
}

// removeSettings is what `kubectl replace --force` does, but slower.
func (c *campaign) removeSettings() func() {
	c.Kube.Delete("ConfigMap/argocd-cm")
	return func() { c.Kube.Apply(settings) }
}
