package settings

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"
)

// KnownTypeField says that a field of a custom resource holds one of Kubernetes' own types.
type KnownTypeField struct {
	// Field is a path with dots, and Type a name such as core/v1/PodSpec.
	Field string `json:"field"`
	Type  string `json:"type"`
}

// KnownTypeFields holds the knownTypeFields of argocd-cm, by kind.
type KnownTypeFields map[string][]KnownTypeField

// Of returns the fields of a kind. A Rollout's pod template needs no setting.
func (k KnownTypeFields) Of(kind schema.GroupKind) []KnownTypeField {
	found := k[strings.TrimPrefix(kind.Group+"/"+kind.Kind, "/")]
	if len(found) == 0 && kind == (schema.GroupKind{Group: "argoproj.io", Kind: "Rollout"}) {
		return []KnownTypeField{{Field: "spec.template.spec", Type: "core/v1/PodSpec"}}
	}
	return found
}

// readKnownTypeFields joins the one older key with the split keys, which override it.
func readKnownTypeFields(cm configMap, report func(error)) KnownTypeFields {
	var older map[string]struct {
		// Fields is a list, or YAML text that holds one.
		Fields any `json:"knownTypeFields"`
	}
	cm.decode(customizationsKey, &older, func(error) {}) // The reader of its other parts reports that.
	known := KnownTypeFields{}
	for _, target := range slices.Sorted(maps.Keys(older)) {
		text, isText := older[target].Fields.(string)
		if !isText {
			data, _ := yaml.Marshal(older[target].Fields) // It was decoded from YAML.
			text = string(data)
		}
		var found []KnownTypeField
		if err := decodeYAML(text, &found); err != nil {
			report(keyError(customizationsKey, fmt.Errorf("knownTypeFields for %s: %w", target, err)))
		} else if len(found) > 0 {
			known[strings.TrimPrefix(target, "/")] = found
		}
	}
	for _, key := range slices.Sorted(maps.Keys(cm.data)) {
		var found []KnownTypeField
		if name, ok := strings.CutPrefix(key, customizationsKey+".knownTypeFields."); ok && cm.decode(key, &found, report) {
			known[strings.TrimPrefix(strings.Replace(name, "_", "/", 1), "/")] = found
		}
	}
	return known
}
