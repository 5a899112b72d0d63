package diff

import (
	"encoding/json"
	"reflect"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kjson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"

	"headway/syncer/internal/kube/fields"
)

// knownTypes are the types that knownTypeFields may name: all those of core/v1, and two more.
var knownTypes = sync.OnceValue(func() map[string]reflect.Type {
	types := map[string]reflect.Type{"core/Quantity": reflect.TypeFor[resource.Quantity](), "meta/v1/Duration": reflect.TypeFor[metav1.Duration]()}
	core := reflect.TypeFor[corev1.Pod]().PkgPath()
	var add func(reflect.Type)
	add = func(t reflect.Type) {
		if name := "core/v1/" + t.Name(); t.PkgPath() == core && types[name] == nil {
			types[name] = t
		} else if t.Name() != "" {
			return
		}
		switch t.Kind() {
		case reflect.Struct:
			for field := range t.Fields() {
				add(field.Type)
			}
		case reflect.Pointer, reflect.Slice, reflect.Map:
			add(t.Elem())
		default:
		}
	}
	for _, t := range scheme.Scheme.KnownTypes(corev1.SchemeGroupVersion) {
		add(t)
	}
	return types
})

// respell writes the fields of known types as an operator that decodes them would write them back.
func (g ignoring) respell(obj map[string]any) {
	for _, known := range g.types {
		if t := knownTypes()[known.Type]; t != nil {
			respellAt(obj, strings.Split(known.Field, "."), t)
		}
	}
}

// respellAt follows keys into value, and into each item of any list on the way.
func respellAt(value any, keys []string, t reflect.Type) any {
	if items, isList := value.([]any); isList {
		for i, item := range items {
			items[i] = respellAt(item, keys, t)
		}
		return value
	}
	if len(keys) > 0 {
		if parent := fields.Map(value); parent[keys[0]] != nil {
			parent[keys[0]] = respellAt(parent[keys[0]], keys[1:], t)
		}
		return value
	}
	data, decoded := encode(value), reflect.New(t).Interface()
	var spelt any
	if fields.HasVastNumber(value) || kjson.Unmarshal(data, decoded) != nil {
		return value
	}
	if data, err := json.Marshal(decoded); err != nil || kjson.Unmarshal(data, &spelt) != nil {
		return value
	}
	return withUnknownFields(spelt, value)
}

// withUnknownFields puts back into spelt what the type has no field for, so that a difference there still shows.
func withUnknownFields(spelt, original any) any {
	switch spelt := spelt.(type) {
	case map[string]any:
		for key, value := range fields.Map(original) {
			if known, ok := spelt[key]; ok {
				spelt[key] = withUnknownFields(known, value)
			} else if !fields.Omitted(value) {
				spelt[key] = value
			}
		}
	case []any:
		if items, _ := original.([]any); len(items) == len(spelt) {
			for i := range spelt {
				spelt[i] = withUnknownFields(spelt[i], items[i])
			}
		}
	}
	return spelt
}
