package generators

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"text/template"

	"github.com/Masterminds/sprig/v3"
	"sigs.k8s.io/yaml"
)

// functions are Sprig's, without those that read the environment or the network, and Argo CD's additions.
var functions = sync.OnceValue(func() template.FuncMap {
	funcs := sprig.TxtFuncMap()
	for _, name := range []string{"env", "expandenv", "getHostByName"} {
		delete(funcs, name)
	}
	funcs["normalize"] = normalize
	funcs["slugify"] = slugify
	funcs["toYaml"] = toYAML
	funcs["fromYaml"] = fromYAML[map[string]any]
	funcs["fromYamlArray"] = fromYAML[[]any]
	funcs["mustFromJson"] = fromJSON
	funcs["fromJson"] = func(text string) any {
		value, _ := fromJSON(text) // As in Sprig, an error gives nothing.
		return value
	}
	funcs["printf"] = printf
	// One wrong number fails its own app, and does not stop the process that renders the others.
	funcs["until"] = func(stop int) ([]int, error) { return untilStep(0, stop, max(-1, min(1, stop))) }
	funcs["untilStep"] = untilStep
	funcs["repeat"] = repeat
	return funcs
})

func untilStep(start, stop, step int) ([]int, error) {
	var numbers []int
	for i := start; (step > 0 && i < stop) || (step < 0 && i > stop); i += step {
		if numbers = append(numbers, i); len(numbers) > maxResults {
			return nil, fmt.Errorf("it counts past %d numbers", maxResults)
		}
	}
	return numbers, nil
}

func repeat(count int, text string) (string, error) {
	if count > maxRendered/max(1, len(text)) {
		return "", errTooLong
	}
	return strings.Repeat(text, max(0, count)), nil
}

func toYAML(value any) (string, error) {
	data, err := yaml.Marshal(value)
	return strings.TrimSuffix(string(data), "\n"), err
}

func fromYAML[T any](text string) (T, error) {
	var value T
	err := yaml.Unmarshal([]byte(text), &value, func(decoder *json.Decoder) *json.Decoder {
		decoder.UseNumber()
		return decoder
	})
	untagged(value)
	return value, err
}

func fromJSON(text string) (any, error) {
	var value any
	err := unmarshal([]byte(text), &value)
	return untagged(value), err
}

var notInName = regexp.MustCompile(`[^a-z0-9.-]`)

// normalize makes text fit for the name of an object.
func normalize(text string) string {
	name := notInName.ReplaceAllString(strings.ToLower(text), "-")
	return strings.Trim(name[:min(len(name), 253)], "-.")
}
