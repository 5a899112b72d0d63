package worker

import (
	"encoding/base64"
	"errors"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"helm.sh/helm/v4/pkg/chart/common"
	chart "helm.sh/helm/v4/pkg/chart/v2"
	kjson "k8s.io/apimachinery/pkg/util/json"

	"headway/syncer/internal/kube/fields"
)

// composed matches the parts of Helm's errors that a template can fill with any value: the message of fail or required, and what is quoted.
var composed = regexp.MustCompile(`(?s)(execution error at \([^)]*\): |can't iterate over )(.*)|()("(?:[^"\\]|\\.)*"|` + "`[^`]*`)")

// explain gives Helm's error with the repository's paths, and without what the templates do not say themselves.
func (b helmTool) explain(r release, ch *chart.Chart, values map[string]any, err error) error {
	var code strings.Builder
	writeCode(&code, ch)
	_, _ = fmt.Fprintln(&code, r.name, r.namespace, r.kubeVersion, "gotpl")
	fields.Walk(values, func(path fields.Path, _ any) { _, _ = fmt.Fprintln(&code, path[len(path)-1]) })
	public := vocabularyOf(code.String())
	b.secrets.addValues(values, failsInSecret(ch, err))
	fields.Walk(values, func(_ fields.Path, value any) {
		if text, ok := value.(string); ok && len(text) >= shortestWord && !strings.Contains(code.String(), text) {
			b.secrets.add(text)
		}
	})
	text := composed.ReplaceAllStringFunc(err.Error(), func(match string) string {
		parts := composed.FindStringSubmatch(match)
		return parts[1] + public.only(parts[2]+parts[4])
	})
	files := regexp.MustCompile(`(^|[\s("])(` + regexp.QuoteMeta(ch.Name()) + `/(?:templates|charts)/[^\s:")]+)`)
	return errors.New(files.ReplaceAllStringFunc(text, func(match string) string {
		parts := files.FindStringSubmatch(match)
		return parts[1] + r.label(parts[2])
	}))
}

func writeCode(code *strings.Builder, ch *chart.Chart) {
	for _, file := range ch.Templates {
		// In a string of a template, \n ends a word.
		_, _ = fmt.Fprintln(code, path.Join(ch.ChartFullPath(), file.Name), strings.NewReplacer(`\n`, " ", `\t`, " ").Replace(string(file.Data)))
	}
	for _, sub := range ch.Dependencies() {
		writeCode(code, sub)
	}
}

// failsInSecret says whether a template that the error names makes a Secret, in which case any value may be secret.
func failsInSecret(ch *chart.Chart, err error) bool {
	return slices.ContainsFunc(ch.Templates, func(file *common.File) bool {
		return strings.Contains(err.Error(), path.Join(ch.ChartFullPath(), file.Name)) && secretKind.Match(file.Data)
	}) || slices.ContainsFunc(ch.Dependencies(), func(sub *chart.Chart) bool { return failsInSecret(sub, err) })
}

// addScript takes all that has come from the cluster.
func (s *secrets) addScript(script Script) {
	for _, known := range script.Known {
		for _, value := range known.Values {
			s.add(value)
		}
	}
	for _, found := range script.Found {
		var content any
		_ = kjson.Unmarshal(found, &content) // The parent has encoded it.
		fields.Walk(content, func(path fields.Path, value any) {
			if text, ok := value.(string); ok && slices.Contains(path, "data") {
				decoded, _ := base64.StdEncoding.DecodeString(text)
				s.add(text)
				s.add(string(decoded))
			}
		})
	}
}
