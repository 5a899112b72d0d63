package settings

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/health"
	"headway/syncer/internal/script/action"
)

const customizationsKey = "resource.customizations"

// customization is what argocd-cm says of one target: "group/Kind", "Kind", or a glob of those.
type customization struct {
	Health            string `json:"health.lua"`
	IgnoreDifferences string `json:"ignoreDifferences"`
	Actions           string `json:"actions"`
}

func (s *Snapshot) readCustomizations(cm configMap) {
	targets := s.customizations(cm)
	scripts := map[string]string{}
	s.Actions = action.Catalog{}
	for _, target := range slices.Sorted(maps.Keys(targets)) {
		if script := targets[target].Health; strings.TrimSpace(script) != "" {
			scripts[target] = script
		}
		if rule := targets[target].IgnoreDifferences; strings.TrimSpace(rule) != "" {
			s.addIgnoreRule(target, rule)
		}
		if actions := targets[target].Actions; strings.TrimSpace(actions) != "" {
			s.addActions(target, actions)
		}
	}
	var problems []error
	s.Health, problems = health.NewRules(scripts)
	for _, err := range problems {
		s.problem(err)
	}
}

// customizations joins the one older key with the split keys, which override it.
func (s *Snapshot) customizations(cm configMap) map[string]customization {
	var older map[string]customization
	cm.decode(customizationsKey, &older, s.problem)
	targets := map[string]customization{}
	maps.Copy(targets, older)
	for _, key := range slices.Sorted(maps.Keys(cm.data)) {
		rest, ok := strings.CutPrefix(key, customizationsKey+".")
		what, name, _ := strings.Cut(rest, ".")
		if !ok || !slices.Contains([]string{"health", "ignoreDifferences", "actions"}, what) {
			continue
		}
		if name == "" || strings.Count(name, "_") > 1 {
			s.problem(keyError(key, errors.New("the key must end in group_Kind, Kind or all")))
			continue
		}
		target := strings.TrimPrefix(strings.Replace(name, "_", "/", 1), "/")
		if name == "all" {
			target = "*/*"
		}
		entry := targets[target]
		switch what {
		case "health":
			entry.Health = cm.data[key]
		case "ignoreDifferences":
			entry.IgnoreDifferences = cm.data[key]
		case "actions":
			entry.Actions = cm.data[key]
		}
		targets[target] = entry
	}
	return targets
}

func (s *Snapshot) addActions(target, text string) {
	var actions action.Customization
	if actions.Err = decodeYAML(text, &actions); actions.Err != nil {
		s.problem(keyError(customizationsKey, fmt.Errorf("actions for %s: %w", target, actions.Err)))
	}
	s.Actions[target] = actions
}

func (s *Snapshot) addIgnoreRule(target, text string) {
	var paths api.IgnoreDifference
	if err := decodeYAML(text, &paths); err != nil {
		s.problem(keyError(customizationsKey, fmt.Errorf("ignoreDifferences for %s: %w", target, err)))
		return
	}
	group, kind, ok := strings.Cut(target, "/")
	if !ok {
		group, kind = "", target
	}
	s.IgnoreDifferences = append(s.IgnoreDifferences, api.IgnoreDifference{
		Group: group, Kind: kind,
		JSONPointers: paths.JSONPointers, JQPathExpressions: paths.JQPathExpressions, ManagedFieldsManagers: paths.ManagedFieldsManagers,
	})
}
