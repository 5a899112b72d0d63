package settings

import (
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Overrides returns the rules of comparison by kind, for a client that compares by itself.
func (s *Snapshot) Overrides() map[string]model.Override {
	all := map[string]model.Override{}
	ignore := func(rule api.IgnoreDifference) {
		key := strings.TrimPrefix(rule.Group+"/"+rule.Kind, "/")
		override := all[key]
		fields := &override.Ignore
		fields.JSONPointers = append(fields.JSONPointers, rule.JSONPointers...)
		fields.JQPathExpressions = append(fields.JQPathExpressions, rule.JQPathExpressions...)
		fields.ManagedFieldsManagers = append(fields.ManagedFieldsManagers, rule.ManagedFieldsManagers...)
		all[key] = override
	}
	for _, rule := range s.IgnoreDifferences {
		ignore(rule)
	}
	switch status := []string{"/status"}; s.Compare.IgnoreStatus {
	case "all":
		ignore(api.IgnoreDifference{Group: "*", Kind: "*", JSONPointers: status})
	case "crd":
		ignore(api.IgnoreDifference{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition", JSONPointers: status})
	}
	for key, fields := range s.KnownTypeFields {
		override := all[key]
		for _, field := range fields {
			override.KnownTypes = append(override.KnownTypes, model.KnownType(field))
		}
		all[key] = override
	}
	return all
}
