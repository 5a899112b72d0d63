// Package kubetest holds what the tests of cluster and compare have in common.
package kubetest

import (
	"fmt"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/kube/fields"
	"headway/test/sandbox"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// Bench is a test and a namespace of its own.
type Bench struct {
	*testing.T
	*sandboxtest.Kube
}

// NewBench makes the namespace.
func NewBench(t *testing.T, cluster *sandbox.Cluster) Bench {
	return Bench{t, sandboxtest.Connect(t, cluster.Config).NewNamespace()}
}

// Until waits for a condition.
func (b Bench) Until(what string, done func() bool) {
	b.Helper()
	sandboxtest.Eventually(b.T, what, done)
}

// Expect compares two values as they print.
func (b Bench) Expect(what string, got, want any) {
	b.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		b.Errorf("%s is %v, want %v", what, got, want)
	}
}

// Field is FieldOf for a live object, such as "ConfigMap/a".
func (b Bench) Field(ref, pointer string) string {
	b.Helper()
	return FieldOf(b.Get(ref), pointer)
}

// FieldOf prints the value at a JSON pointer, or "absent".
func FieldOf(obj *unstructured.Unstructured, pointer string) string {
	path, ok := fields.Resolve(obj.Object, pointer)
	if !ok {
		return "absent"
	}
	value, _ := fields.Get(obj.Object, path)
	return fmt.Sprint(value)
}

// Check ends a test on an error.
var Check = scope.Check

// Must is Check for a call that also returns a value.
func Must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		Check(t, err)
		return value
	}
}

// ConfigMap returns a manifest with one value. More metadata may follow the name, after a comma.
func ConfigMap(name, value string) string {
	return fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {value: %q}}", name, value)
}

// Container is the pointer to that of Deployment.
const Container = "/spec/template/spec/containers/0"

// Deployment returns a manifest that has no pods. spec and container are fields to add, each ending in a comma.
func Deployment(spec, container string) string {
	return `{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {` + spec + ` replicas: 0, selector: {matchLabels: {app: web}},
  template: {metadata: {labels: {app: web}}, spec: {containers: [{` + container + ` name: web, image: "web:1"}]}}}}`
}
