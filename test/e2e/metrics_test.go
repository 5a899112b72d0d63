package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"headway/test/e2e/harness"
	"headway/test/sandbox/child"
	"headway/test/sandbox/receiver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

func TestSeriesAreThoseOfTheDocsTheAlertRulesAndTheDashboard(t *testing.T) {
	t.Parallel()
	port, err := child.ReservePort()
	scope.Check(t, err)
	to := receiver.Start(t)
	to.Set(receiver.Down)
	h := harness.Start(t, harness.Options{Flags: []string{"--metrics-listen", "127.0.0.1:" + port}, Setup: notificationSettings(to, nil)})
	h.NewApp(harness.Files{"web.yaml": harness.Deployment("web", "shop:1-missing")}, harness.AutoSync,
		harness.Annotate("notifications.argoproj.io/subscribe.on-stuck.hook", ""))
	h.NewSet(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, `
generators: [{list: {elements: []}}]
template: {metadata: {name: never}, spec: {project: default, destination: {name: in-cluster}}}`)
	rules, err := os.ReadFile(deployDirectory(t, "alerts.yaml"))
	scope.Check(t, err)
	docs, err := os.ReadFile("../../docs/operating.md")
	scope.Check(t, err)
	name := regexp.MustCompile(`\b(?:headway|argocd)_\w+[a-z]\b`)
	var types []string
	for _, series := range name.FindAllString(string(rules)+string(docs), -1) {
		types = append(types, "# TYPE "+series+" ")
	}
	h.Admin()
	h.Create(h.Application("broken", "git://nowhere"))
	open := h.For(t)
	open.URL = "http://127.0.0.1:" + port
	awaitShown(h, open.Anonymous(), "/metrics", types...)

	scrape := open.Anonymous().Get("/metrics")
	for _, line := range regexp.MustCompile(`# TYPE (?:headway|argocd)_\w+ `).FindAllString(scrape, -1) {
		if !slices.Contains(types, line) {
			t.Errorf("docs/operating.md does not name %s", name.FindString(line))
		}
	}
	for _, rule := range strings.Split(string(rules), "- alert: ")[1:] {
		for _, label := range regexp.MustCompile(`\$labels\.(\w+)`).FindAllStringSubmatch(rule, -1) {
			if series := name.FindString(rule); !regexp.MustCompile(`(?m)^` + series + `\{.*\b` + label[1] + `=`).MatchString(scrape) {
				t.Errorf("a rule uses the label %s, which %s does not have", label[1], series)
			}
		}
	}
	wantAnswer(t, open.Anonymous(), http.MethodGet, "/api/v1/applications", nil, http.StatusNotFound)
	t.Run("dashboard", func(t *testing.T) { queryPanels(t, "127.0.0.1:"+port) })
}

// queryPanels has the real Prometheus answer each query of the Grafana dashboard, with the labels that its legend names.
func queryPanels(t *testing.T, target string) {
	text, err := os.ReadFile(deployDirectory(t, "grafana-dashboard.json"))
	scope.Check(t, err)
	var dashboard struct {
		Panels []struct {
			Title   string
			Targets []struct{ Expr, LegendFormat string }
		}
	}
	scope.Check(t, json.Unmarshal(text, &dashboard))
	if len(dashboard.Panels) == 0 {
		t.Fatal("the dashboard has no panels")
	}
	prometheus := startPrometheus(t, target)
	variables := strings.NewReplacer("$job", "headway", "$project", ".*", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		for _, query := range panel.Targets {
			var labels map[string]string
			sandboxtest.Eventually(t, "data in the panel "+panel.Title, func() bool {
				labels = firstSeries(prometheus, variables.Replace(query.Expr))
				return labels != nil
			})
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(query.LegendFormat, -1) {
				if labels[label[1]] == "" {
					t.Errorf("the legend of %s names %s, and its series has %v", panel.Title, label[1], labels)
				}
			}
		}
	}
}

func startPrometheus(t *testing.T, target string) (address string) {
	t.Helper()
	port, err := child.ReservePort()
	scope.Check(t, err)
	dir, address := t.TempDir(), "127.0.0.1:"+port
	config := fmt.Sprintf("scrape_configs: [{job_name: headway, scrape_interval: 1s, static_configs: [{targets: [%q]}]}]", target)
	scope.Check(t, os.WriteFile(filepath.Join(dir, "prometheus.yml"), []byte(config), 0o600))
	cmd := exec.Command(sandboxtest.Program(t, "prometheus"), "--config.file=prometheus.yml", "--storage.tsdb.path=data", "--web.listen-address="+address)
	cmd.Dir = dir
	process, err := child.Start(cmd, filepath.Join(dir, "log"))
	scope.Check(t, err)
	t.Cleanup(process.Kill)
	return address
}

// firstSeries returns the labels of a query's first result, or nil if there is none yet.
func firstSeries(prometheus, query string) map[string]string {
	resp, err := http.PostForm("http://"+prometheus+"/api/v1/query", url.Values{"query": {query}})
	if err != nil {
		return nil
	}
	defer resp.Body.Close()
	var reply struct {
		Data struct {
			Result []struct{ Metric map[string]string }
		}
	}
	if json.NewDecoder(resp.Body).Decode(&reply) != nil || len(reply.Data.Result) == 0 {
		return nil
	}
	return reply.Data.Result[0].Metric
}
