package e2e

import (
	"fmt"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/sandboxtest"
)

// This file holds what the tests of syncs and deletions share.

func oneFile(manifests ...string) harness.Files {
	return harness.Files{"all.yaml": harness.Documents(manifests...)}
}

func hookPolicy(policy string) harness.Annotation {
	return harness.Annotation{Key: api.AnnotationHookDeletePolicy, Value: policy}
}

func withRetry(limit int64, pause string) harness.AppOption {
	return func(app *api.Application) {
		harness.SyncOptions()(app)
		app.Spec.SyncPolicy.Retry = &api.Retry{Limit: limit, Backoff: &api.Backoff{Duration: pause, Factor: new(int64(1))}}
	}
}

func wantEnd(t *testing.T, op *harness.Operation, phase api.OperationPhase, words ...string) {
	t.Helper()
	if op.Phase != phase || !harness.HoldsAll(op.Message, words...) {
		t.Fatalf("want %s with %q, got %s", phase, words, op.Timeline())
	}
}

func wantNames(t *testing.T, what string, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("%s: %q, want %q", what, got, want)
	}
}

func wantLive(t *testing.T, app *harness.App, live bool, refs ...string) {
	t.Helper()
	for _, ref := range refs {
		if obj := app.Find(ref); (obj != nil && obj.GetDeletionTimestamp() == nil) != live {
			t.Errorf("%s: want it to be live: %v", ref, live)
		}
	}
}

func stepNamed(t *testing.T, steps []model.Step, name string) model.Step {
	t.Helper()
	at := slices.IndexFunc(steps, func(step model.Step) bool { return step.Ref.Name == name })
	if at < 0 {
		t.Fatalf("no step for %s in %+v", name, steps)
	}
	return steps[at]
}

func offers(cause *model.Cause, action model.RemedyAction) bool {
	return cause != nil && slices.ContainsFunc(cause.Remedies, func(r model.Remedy) bool { return r.Action == action })
}

const stuckFinalizer = "example.com/never"

func addFinalizer(app *harness.App, ref string) {
	app.Patch(ref, "metadata: {finalizers: ["+stuckFinalizer+"]}")
}

// denyConfigMap has a policy named after the app refuse an operation on one ConfigMap, from when it returns until lift does.
func denyConfigMap(t *testing.T, app *harness.App, operation, name string) (lift func()) {
	t.Helper()
	app.Apply(fmt.Sprintf(`apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [%[2]s], resources: [configmaps], resourceNames: [%[3]s]}]
  validations: [{expression: "false", message: not today}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, app.Name, operation, name))
	denied := func() bool {
		configMaps, all := app.Typed.CoreV1().ConfigMaps(app.Namespace), []string{metav1.DryRunAll}
		var err error
		if operation == "DELETE" {
			err = configMaps.Delete(t.Context(), name, metav1.DeleteOptions{DryRun: all})
		} else {
			_, err = configMaps.Patch(t.Context(), name, types.MergePatchType, []byte(`{"data":{"probe":"x"}}`), metav1.PatchOptions{DryRun: all})
		}
		// Once the policy is lifted, Headway may delete the object first, and NotFound is no denial.
		return harness.HoldsAll(fmt.Sprint(err), "not today")
	}
	sandboxtest.Eventually(t, "the policy to take effect", denied)
	return func() {
		app.Delete("ValidatingAdmissionPolicyBinding/" + app.Name)
		app.Delete("ValidatingAdmissionPolicy/" + app.Name)
		sandboxtest.Eventually(t, "the policy to be lifted", func() bool { return !denied() })
	}
}

// widgetCRD defines a kind of the app's own.
const widgetCRD = `apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.__APP__.example.com}
spec:
  group: __APP__.example.com
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}
`

func widget(annotations string) string {
	return "apiVersion: __APP__.example.com/v1\nkind: Widget\nmetadata: {name: w, annotations: {" + annotations + "}}\n"
}

func widgetRef(app *harness.App) string { return "Widget." + app.Name + ".example.com/w" }
