package sandboxtest

import (
	"context"
	"errors"
	"io"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"headway/test/sandbox/scope"
)

const fieldManager = "test"

// Kube is a small kubectl, set to one namespace. A failed call ends its T.
// Objects are named as "Kind/name", or "Kind.group/name" where several groups have that kind.
type Kube struct {
	Namespace string
	Typed     kubernetes.Interface
	Dynamic   dynamic.Interface

	t     scope.T
	kinds *kinds
}

// Connect returns a client set to the namespace "default".
func Connect(t scope.T, config *rest.Config) *Kube {
	t.Helper()
	typed, err := kubernetes.NewForConfig(config)
	scope.Check(t, err)
	dyn, err := dynamic.NewForConfig(config)
	scope.Check(t, err)
	return &Kube{Namespace: metav1.NamespaceDefault, Typed: typed, Dynamic: dyn, t: t, kinds: kindsOf(config.Host)}
}

// In returns the client set to another namespace, which need not exist.
func (k *Kube) In(namespace string) *Kube {
	other := *k
	other.Namespace = namespace
	return &other
}

// NewNamespace creates a namespace with a UniqueName, and returns the client set to it.
func (k *Kube) NewNamespace() *Kube {
	k.t.Helper()
	return k.CreateNamespace(UniqueName(k.t))
}

// CreateNamespace creates a namespace in which pods are accepted at once, and returns the client set to it.
func (k *Kube) CreateNamespace(name string) *Kube {
	k.t.Helper()
	core := k.Typed.CoreV1()
	_, err := core.Namespaces().Create(k.ctx(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	scope.Check(k.t, err)
	_, err = core.ServiceAccounts(name).Create(k.ctx(), &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	if !apierrors.IsAlreadyExists(err) {
		scope.Check(k.t, err)
	}
	return k.In(name)
}

// Apply applies YAML documents on the server, in order. It waits for a kind whose CRD is new.
func (k *Kube) Apply(manifests string) {
	k.t.Helper()
	for _, obj := range Parse(k.t, manifests) {
		k.ApplyObject(obj)
	}
}

// ApplyObject applies one object on the server, and returns the result.
func (k *Kube) ApplyObject(obj *unstructured.Unstructured) *unstructured.Unstructured {
	k.t.Helper()
	in := k
	if obj.GetNamespace() != "" {
		in = k.In(obj.GetNamespace())
	}
	gvk := obj.GroupVersionKind()
	live, err := in.resource(gvk.Kind+"."+gvk.Group, gvk.Version).
		Apply(k.ctx(), obj.GetName(), obj, metav1.ApplyOptions{FieldManager: fieldManager, Force: true})
	scope.Check(k.t, err)
	return live
}

// Parse splits YAML documents into objects.
func Parse(t scope.T, manifests string) []*unstructured.Unstructured {
	t.Helper()
	var objects []*unstructured.Unstructured
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(manifests)); ; {
		var obj *unstructured.Unstructured
		err := decoder.Decode(&obj)
		if errors.Is(err, io.EOF) {
			return objects
		}
		scope.Check(t, err)
		if obj != nil {
			objects = append(objects, obj)
		}
	}
}

// Find returns an object, or nil if there is none.
func (k *Kube) Find(ref string) *unstructured.Unstructured {
	k.t.Helper()
	kind, name, _ := strings.Cut(ref, "/")
	obj, err := k.Resource(kind).Get(k.ctx(), name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil
	}
	scope.Check(k.t, err)
	return obj
}

// Get returns an object that must exist.
func (k *Kube) Get(ref string) *unstructured.Unstructured {
	k.t.Helper()
	obj := k.Find(ref)
	if obj == nil {
		k.t.Fatalf("%s does not exist in %s", ref, k.Namespace)
	}
	return obj
}

// Read fills a typed value, such as a *corev1.Pod, from an object that must exist.
func (k *Kube) Read(ref string, into any) {
	k.t.Helper()
	scope.Check(k.t, runtime.DefaultUnstructuredConverter.FromUnstructured(k.Get(ref).Object, into))
}

// Exists reports whether an object exists.
func (k *Kube) Exists(ref string) bool {
	k.t.Helper()
	return k.Find(ref) != nil
}

// UID returns the UID of an object that must exist.
func (k *Kube) UID(ref string) types.UID {
	k.t.Helper()
	return k.Get(ref).GetUID()
}

// List returns the objects of a kind.
func (k *Kube) List(kind string) []unstructured.Unstructured {
	k.t.Helper()
	list, err := k.Resource(kind).List(k.ctx(), metav1.ListOptions{})
	scope.Check(k.t, err)
	return list.Items
}

// Patch sends a merge patch, written in YAML or JSON.
func (k *Kube) Patch(ref, patch string, subresource ...string) {
	k.t.Helper()
	data, err := yaml.ToJSON([]byte("---\n" + patch)) // the marker keeps flow-style YAML from passing as JSON
	scope.Check(k.t, err)
	kind, name, _ := strings.Cut(ref, "/")
	_, err = k.Resource(kind).Patch(k.ctx(), name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: fieldManager}, subresource...)
	scope.Check(k.t, err)
}

// Delete asks for an object's deletion in the background, and does not wait for it.
func (k *Kube) Delete(ref string) {
	k.t.Helper()
	kind, name, _ := strings.Cut(ref, "/")
	err := k.Resource(kind).Delete(k.ctx(), name, metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationBackground)})
	if !apierrors.IsNotFound(err) {
		scope.Check(k.t, err)
	}
}

// WaitExists waits until an object exists, and returns it.
func (k *Kube) WaitExists(ref string) (obj *unstructured.Unstructured) {
	k.t.Helper()
	Eventually(k.t, ref+" to exist", func() bool {
		obj = k.Find(ref)
		return obj != nil
	})
	return obj
}

// WaitGone waits until an object does not exist.
func (k *Kube) WaitGone(ref string) {
	k.t.Helper()
	Eventually(k.t, ref+" to be gone", func() bool { return !k.Exists(ref) })
}

// Resource returns the dynamic client of a kind, for calls whose error the test wants to see.
func (k *Kube) Resource(kind string) dynamic.ResourceInterface {
	k.t.Helper()
	return k.resource(kind, "")
}

func (k *Kube) resource(kind, version string) dynamic.ResourceInterface {
	k.t.Helper()
	var found servedKind
	Eventually(k.t, "the kind "+kind+" to be served", func() (ok bool) {
		found, ok = k.kinds.find(k.Typed.Discovery(), kind)
		return ok
	})
	if version != "" {
		found.resource.Version = version
	}
	if found.namespaced {
		return k.Dynamic.Resource(found.resource).Namespace(k.Namespace)
	}
	return k.Dynamic.Resource(found.resource)
}

// ctx outlives the test's own context, so that cleanups can use the client.
func (k *Kube) ctx() context.Context { return context.WithoutCancel(k.t.Context()) }
