package harness

import (
	"context"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

// RepoToken in the spec of a Set becomes the URL of its repository.
const RepoToken = "__REPO__"

// Set is an ApplicationSet with a repository and a destination namespace, all under one unique name.
// The methods of the embedded Kube act on that namespace.
type Set struct {
	*sandboxtest.Kube
	Name string
	Repo *gitserver.Repo

	h *Headway
}

// NewSet commits files and applies a set with this spec, in which NameToken is its name. It waits for nothing.
func (h *Headway) NewSet(files Files, spec string) *Set {
	h.t.Helper()
	name := sandboxtest.UniqueName(h.t)
	s := &Set{Kube: h.Kube.CreateNamespace(name), Name: name, Repo: h.Git.Repo(h.t, name), h: h}
	s.Repo.Commit(named(files, name))
	s.ApplySpec(spec)
	h.t.Cleanup(s.finish)
	return s
}

// Ref names the set for the methods of Headway.Kube.
func (s *Set) Ref() string { return "ApplicationSet/" + s.Name }

// ApplySpec replaces the spec.
func (s *Set) ApplySpec(spec string) {
	s.h.t.Helper()
	spec = strings.NewReplacer(NameToken, s.Name, RepoToken, s.Repo.URL, "\n", "\n  ").Replace("\n" + spec)
	s.h.Kube.Apply(fmt.Sprintf("apiVersion: %s\nkind: ApplicationSet\nmetadata: {name: %s}\nspec:%s", api.GroupVersion, s.Name, spec))
}

// Push changes the repository, sends the webhook, and returns the commit's hash.
func (s *Set) Push(change gitserver.Change) string {
	s.h.t.Helper()
	change.Write = named(change.Write, s.Name)
	head := s.Repo.Apply(change)
	s.h.Webhook(s.Repo.URL)
	return head
}

// Commit is Push for added or overwritten files.
func (s *Set) Commit(files Files) string {
	s.h.t.Helper()
	return s.Push(gitserver.Change{Write: files})
}

// App returns the app that is named after the set, a dash and suffix.
func (s *Set) App(suffix string) *App { return s.h.App(s.Name+"-"+suffix, s.Name) }

// Object returns the set as the API server has it.
func (s *Set) Object() *api.ApplicationSet {
	s.h.t.Helper()
	set := &api.ApplicationSet{}
	s.h.Kube.Read(s.Ref(), set)
	return set
}

// WaitApps waits until the set owns exactly the apps with these suffixes.
func (s *Set) WaitApps(suffixes ...string) {
	s.h.t.Helper()
	s.h.Eventually(fmt.Sprint("the set to own the apps ", suffixes), func() bool { return slices.Equal(s.Apps(), slices.Sorted(slices.Values(suffixes))) })
}

// Apps returns the sorted names of the apps that the set owns, without the set's name in front.
func (s *Set) Apps() []string {
	s.h.t.Helper()
	var suffixes []string
	for _, app := range s.h.Applications() {
		if owner := metav1.GetControllerOf(app); owner != nil && owner.Name == s.Name {
			suffixes = append(suffixes, strings.TrimPrefix(app.Name, s.Name+"-"))
		}
	}
	return suffixes
}

// WaitCondition waits until a condition has this truth, and a message with all the words. One that is absent is false.
func (s *Set) WaitCondition(kind api.SetConditionType, holds bool, words ...string) (message string) {
	s.h.t.Helper()
	s.h.Eventually(fmt.Sprintf("the set's %s to be %t with %q", kind, holds, words), func() bool {
		status := s.Object().Status
		message = status.Condition(kind).Message
		return len(status.Conditions) > 0 && (status.Condition(kind).Status == metav1.ConditionTrue) == holds && HoldsAll(message, words...)
	})
	return message
}

// finish shows the set if the test failed, and removes it. Kubernetes then deletes its apps.
func (s *Set) finish() {
	t, sets := s.h.t, s.Dynamic.Resource(api.GroupVersion.WithResource("applicationsets")).Namespace(s.h.Namespace)
	t.Helper()
	ctx := context.WithoutCancel(t.Context())
	if obj, err := sets.Get(ctx, s.Name, metav1.GetOptions{}); err == nil && t.Failed() {
		t.Logf("status of the set: %v\nHeadway's last log lines about it:\n%s", obj.Object["status"], lastLines(s.h.Log(), s.Name, 30))
	}
	// The set, or its whole cluster, may be gone.
	_ = sets.Delete(ctx, s.Name, metav1.DeleteOptions{})
	_, _ = sets.Patch(ctx, s.Name, types.MergePatchType, []byte(`{"metadata":{"finalizers":null}}`), metav1.PatchOptions{})
}
