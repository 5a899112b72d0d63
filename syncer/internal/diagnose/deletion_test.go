package diagnose_test

import (
	"fmt"
	"reflect"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/internal/diagnose"
	"headway/syncer/model"
	"headway/test/sandbox/sandboxtest"
)

// hold adds a finalizer to a ConfigMap as a controller would, until the test ends.
func (s *fixture) hold(name string) {
	s.t.Helper()
	patch := []byte(`{"metadata": {"finalizers": ["example.com/backup"]}}`)
	if _, err := s.Resource("ConfigMap").Patch(s.t.Context(), name, types.MergePatchType, patch, metav1.PatchOptions{FieldManager: "backup-operator"}); err != nil {
		s.t.Fatal(err)
	}
	s.t.Cleanup(func() { s.Patch("ConfigMap/"+name, `{"metadata": {"finalizers": null}}`) })
}

func (s *fixture) expectHolders(name string, want ...string) {
	s.t.Helper()
	holders, err := diagnose.Holders(s.t.Context(), s.view, s.ref(name))
	var got []string
	for _, holder := range holders {
		got = append(got, fmt.Sprint(holder.Ref.Short(), holder.Finalizers))
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		s.t.Errorf("holders of %s: %q, %v; want %q", name, got, err, want)
	}
}

const heldByBackup = `is held by the finalizer example.com/backup, which the controller "backup-operator" should remove`

func TestAFinalizerOnAChildIsNamedWithWhoAddedIt(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.Apply(object("v1", "ConfigMap", "name: parent", ""))
	owner := fmt.Sprintf("{apiVersion: v1, kind: ConfigMap, name: parent, uid: %s, blockOwnerDeletion: true}", s.UID("ConfigMap/parent"))
	s.Apply(object("v1", "ConfigMap", "name: child, ownerReferences: ["+owner+"]", ""))
	s.hold("child")
	if err := s.view.Watch(t.Context(), []model.Ref{s.ref("ConfigMap/parent")}); err != nil {
		t.Fatal(err)
	}
	s.expectHolders("ConfigMap/parent", "ConfigMap child[example.com/backup]")
	if err := s.Resource("ConfigMap").Delete(t.Context(), "parent", metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}); err != nil {
		t.Fatal(err)
	}
	s.awaitDeletion("ConfigMap/parent", expected{code: "Finalizer", says: "ConfigMap parent > ConfigMap child > " + heldByBackup, action: model.RemedyForceDelete})
	s.expectHolders("ConfigMap/parent", "ConfigMap child[example.com/backup]")
}

func TestTheObjectThatHoldsANamespaceIsNamed(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.Apply(object("v1", "ConfigMap", "name: kept", ""))
	s.hold("kept")
	s.Delete("Namespace/" + s.Namespace)
	// Kubernetes drops managedFields as it empties a namespace, so who added the finalizer cannot be told.
	s.awaitDeletion("Namespace/"+s.Namespace, expected{code: "Finalizer", says: "Namespace … > ConfigMap kept > is held by the finalizer example.com/backup", evidence: "configmaps"})
	s.expectHolders("Namespace/"+s.Namespace, "ConfigMap kept[example.com/backup]")
}

func TestThePodThatHoldsAClaimIsNamedAndNeverForced(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	s.Apply(claim("") + workload("StatefulSet", "image: db:1", mountsClaim))
	s.awaitHealth("StatefulSet/web", expected{code: "Healthy"})
	volume := "PersistentVolume/pvc-" + string(s.UID("PersistentVolumeClaim/data"))
	s.Delete(volume)
	s.awaitDeletion(volume, expected{code: "ClaimInUse", says: "is still bound to PersistentVolumeClaim …/data", blocker: true})
	s.Delete("PersistentVolumeClaim/data")
	s.awaitDeletion(volume, expected{code: "ClaimInUse", says: "PersistentVolumeClaim data > is still used by Pod web-0 of StatefulSet web", blocker: true})
	s.expectHolders("PersistentVolumeClaim/data")
	s.expectHolders(volume)
}

func TestTheInstanceThatHoldsADefinitionIsNamed(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	group := sandboxtest.UniqueName(t) + ".example.com"
	s.Apply(widgetDefinition(group))
	s.Apply(object(group+"/v1", "Widget", "name: one, finalizers: [example.com/a, example.com/b]", ""))
	t.Cleanup(func() { s.Patch("Widget."+group+"/one", `{"metadata": {"finalizers": null}}`) })
	definition := "CustomResourceDefinition/widgets." + group
	s.Delete(definition)
	s.awaitDeletion(definition, expected{code: "Finalizer", says: "> Widget one > is held by the finalizer example.com/a…and by example.com/b"})
	s.expectHolders(definition, "Widget one[example.com/a example.com/b]")
}

func TestThePolicyThatKeepsANamespaceFromEmptyingIsNamed(t *testing.T) {
	t.Parallel()
	s := newFixture(t)
	const admission = "admissionregistration.k8s.io/v1"
	s.Apply(object("v1", "Secret", "name: kept", "") +
		object(admission, "ValidatingAdmissionPolicy", "name: "+s.Namespace, `spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: `+s.Namespace+`}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [DELETE], resources: [secrets]}]
  validations: [{expression: "false", message: keys are kept}]`) +
		object(admission, "ValidatingAdmissionPolicyBinding", "name: "+s.Namespace, "spec: {policyName: "+s.Namespace+", validationActions: [Deny]}"))
	t.Cleanup(func() { s.Delete("ValidatingAdmissionPolicyBinding/" + s.Namespace) })
	sandboxtest.Eventually(t, "the policy to take effect", func() bool {
		return s.Resource("Secret").Delete(t.Context(), "kept", metav1.DeleteOptions{DryRun: []string{metav1.DryRunAll}}) != nil
	})
	s.Delete("Namespace/" + s.Namespace)
	s.awaitDeletion("Namespace/"+s.Namespace, expected{code: "Denied", says: "ValidatingAdmissionPolicy … denies it: keys are kept", blocker: true})
}
