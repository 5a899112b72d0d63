package packages

import (
	"os"
	"regexp"
	"strings"
	"testing"

	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

func TestEachAlertFiresWhenItShouldAndNotBefore(t *testing.T) {
	t.Parallel()
	const rulesFile, casesFile = top + "/deploy/alerts.yaml", "testdata/alerts_test.yaml"
	promtool := sandboxtest.Program(t, "promtool")
	run(t, ".", nil, promtool, "check", "rules", rulesFile)
	run(t, ".", nil, promtool, "test", "rules", casesFile)

	rules, err := os.ReadFile(rulesFile)
	scope.Check(t, err)
	cases, err := os.ReadFile(casesFile)
	scope.Check(t, err)
	for _, alert := range regexp.MustCompile(`- alert: (\w+)`).FindAllStringSubmatch(string(rules), -1) {
		if !strings.Contains(string(cases), "alertname: "+alert[1]+"\n") {
			t.Errorf("%s has no case in which %s fires", casesFile, alert[1])
		}
	}
}
