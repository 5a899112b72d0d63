package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/itchyny/gojq"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/syncer/pattern"
)

// unknownRule is an ignoreDifferences rule that cannot be read. Group and kind are globs.
type unknownRule struct {
	group, kind string
	err         error
}

func isIgnoreRule(key string) bool {
	return key == customizationsKey || strings.HasPrefix(key, customizationsKey+".ignoreDifferences.")
}

// UnknownIgnoreRule says why it is not known which fields of this kind are ignored. Its objects cannot be compared then.
func (s *Snapshot) UnknownIgnoreRule(kind schema.GroupKind) error {
	for _, rule := range s.unknownRules {
		if pattern.Match(rule.group, kind.Group) && pattern.Match(rule.kind, kind.Kind) {
			return rule.err
		}
	}
	return nil
}

// checkIgnoreRules finds the rules that would cover less than they were meant to, and returns the keys that hold them.
func (s *Snapshot) checkIgnoreRules(cm configMap) (broken []string) {
	unknown := func(key, target string, err error) {
		group, kind, ok := strings.Cut(target, "/")
		if !ok {
			group, kind = "", target
		}
		err = keyError(key, err)
		s.problem(err)
		s.unknownRules, broken = append(s.unknownRules, unknownRule{group, kind, err}), append(broken, key)
	}
	for _, key := range slices.Sorted(maps.Keys(cm.data)) {
		if name, ok := strings.CutPrefix(key, customizationsKey+".ignoreDifferences."); ok {
			if name == "all" {
				name = "*_*"
			}
			if err := checkIgnoreRule(cm.data[key]); err != nil {
				unknown(key, strings.Replace(name, "_", "/", 1), err)
			}
		}
	}
	var older map[string]map[string]any
	if err := decodeYAML(cm.data[customizationsKey], &older); err != nil {
		unknown(customizationsKey, "*/*", err)
		return broken
	}
	for _, target := range slices.Sorted(maps.Keys(older)) {
		if err := checkOlderEntry(older[target]); err != nil {
			unknown(customizationsKey, "*/*", fmt.Errorf("%s: %w", target, err)) // The whole key is left out.
			break
		}
	}
	return broken
}

func checkOlderEntry(entry map[string]any) error {
	known := []string{"health.lua", "health.lua.useOpenLibs", "actions", "ignoreDifferences", "ignoreResourceUpdates", "knownTypeFields"}
	for _, field := range slices.Sorted(maps.Keys(entry)) {
		if !slices.ContainsFunc(known, func(name string) bool { return strings.EqualFold(name, field) }) {
			return fmt.Errorf("unknown field %q", field)
		}
	}
	text, isText := entry["ignoreDifferences"].(string)
	if !isText && entry["ignoreDifferences"] != nil {
		return fmt.Errorf("ignoreDifferences must be text: write %q", "ignoreDifferences: |")
	}
	return checkIgnoreRule(text)
}

func checkIgnoreRule(text string) error {
	var rule api.IgnoreDifference
	if err := decodeStrictYAML(text, &rule); err != nil {
		return err
	}
	for _, pointer := range rule.JSONPointers {
		if !strings.HasPrefix(pointer, "/") {
			return fmt.Errorf("the JSON pointer %q must begin with /", pointer)
		}
	}
	for _, expression := range rule.JQPathExpressions {
		if len(expression) > 16<<10 { // The compiler recurses, and runs in Headway's own process here.
			return fmt.Errorf("the jq expression %.40q… is longer than the limit of 16 KiB", expression)
		}
		query, err := gojq.Parse(expression)
		if err == nil {
			_, err = gojq.Compile(query)
		}
		if err != nil {
			return fmt.Errorf("the jq expression %q is not valid: %w", expression, err)
		}
	}
	return nil
}
