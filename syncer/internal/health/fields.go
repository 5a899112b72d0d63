package health

import (
	"cmp"
	"strconv"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/model"
)

// fields reads an object in place. Converting it to its Go type would cost more than the whole verdict.
// What is absent or of another type reads as the zero value.
type fields map[string]any

func (f fields) value(path ...string) any {
	value, _, _ := unstructured.NestedFieldNoCopy(f, path...)
	return value
}

func (f fields) at(path ...string) fields {
	value, _ := f.value(path...).(map[string]any)
	return value
}

func (f fields) text(path ...string) string {
	value, _ := f.value(path...).(string)
	return value
}

func (f fields) flag(path ...string) bool {
	value, _ := f.value(path...).(bool)
	return value
}

func (f fields) number(path ...string) int64 { return f.numberOr(0, path...) }

func (f fields) numberOr(fallback int64, path ...string) int64 {
	switch value := f.value(path...).(type) {
	case int64:
		return value
	case float64:
		return int64(value)
	case string: // Argo Rollouts writes its observedGeneration so.
		if number, err := strconv.ParseInt(value, 10, 64); err == nil {
			return number
		}
	}
	return fallback
}

func (f fields) list(path ...string) []fields { return items[fields](f, path) }

func (f fields) texts(path ...string) []string { return items[string](f, path) }

func items[Read any](f fields, path []string) []Read {
	values, _ := f.value(path...).([]any)
	var read []Read
	for _, value := range values {
		if object, ok := value.(map[string]any); ok {
			value = fields(object)
		}
		if item, ok := value.(Read); ok {
			read = append(read, item)
		}
	}
	return read
}

func (f fields) annotation(key string) string { return f.text("metadata", "annotations", key) }

func (f fields) generation() int64 { return f.number("metadata", "generation") }

// condition is an entry of a list of conditions. The zero value is one that is absent.
type condition struct {
	name, status, reason, message, changedAt string
}

func (f fields) asCondition() condition {
	return condition{f.text("type"), f.text("status"), f.text("reason"), f.text("message"), f.text("lastTransitionTime")}
}

// condition finds an entry of status.conditions.
func (f fields) condition(name string) condition { return f.at("status").ownCondition(name) }

func (f fields) ownCondition(name string) condition {
	for _, entry := range f.list("conditions") {
		if entry.text("type") == name {
			return entry.asCondition()
		}
	}
	return condition{}
}

func (c condition) present() bool { return c.name != "" }
func (c condition) isTrue() bool  { return c.status == "True" }
func (c condition) isFalse() bool { return c.status == "False" }

// String gives the controller's own words, else the bare fact.
func (c condition) String() string {
	if c.message == "" && c.reason != "" && c.reason != c.name {
		return c.name + " is " + c.status + ": " + c.reason
	}
	return cmp.Or(c.message, c.name+" is "+c.status)
}

func (c condition) as(status api.HealthCode) verdict {
	return verdict{Health: model.Health{Status: status, Message: c.String()}}
}
