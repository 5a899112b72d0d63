package soak

import (
	"fmt"
	"sync"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

const tunedByHand = "by-hand"

// harmWatch watches the cluster directly for what must never happen, even for a moment.
type harmWatch struct {
	t scope.T

	mu sync.Mutex
	// uids has each one that an object has had, by namespace and name.
	uids map[types.NamespacedName]map[types.UID]bool
	// remade counts how often the campaign deleted an app, and made it again.
	remade map[string]int
	// commits gives each hash its place in time, and newest has the latest that each Application has synced.
	commits  map[string]int
	newest   map[types.UID]string
	password string
	tuned    bool
}

func watchForHarm(h *harness.Headway, t scope.T) *harmWatch {
	w := &harmWatch{
		t: t, uids: map[types.NamespacedName]map[types.UID]bool{}, remade: map[string]int{}, commits: map[string]int{}, newest: map[types.UID]string{},
	}
	secrets, configMaps := corev1.SchemeGroupVersion.WithResource("secrets"), corev1.SchemeGroupVersion.WithResource("configmaps")
	h.Follow(appsv1.SchemeGroupVersion.WithResource("deployments"), "", w.seeUID)
	h.Follow(secrets, movesName, w.seeUID)
	h.Follow(configMaps, movesName, w.seeUID)
	h.Follow(secrets, chartApp, w.seePassword)
	h.Follow(configMaps, tunedApp, w.seeTuned)
	h.FollowApps(w.seeApp)
	return w
}

func (w *harmWatch) failf(format string, args ...any) {
	w.t.Errorf("%s %s", time.Now().UTC().Format("15:04:05.000"), fmt.Sprintf(format, args...))
}

func (w *harmWatch) committed(hash string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.commits[hash] = len(w.commits) + 1
}

// remaking lets the objects in an app's namespace get one more UID.
func (w *harmWatch) remaking(app string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.remade[app]++
}

func (w *harmWatch) seeUID(obj *unstructured.Unstructured) {
	w.mu.Lock()
	defer w.mu.Unlock()
	key := types.NamespacedName{Namespace: obj.GetNamespace(), Name: obj.GetName()}
	if w.uids[key] == nil {
		w.uids[key] = map[types.UID]bool{}
	}
	if !w.uids[key][obj.GetUID()] && len(w.uids[key]) > w.remade[key.Namespace] {
		w.failf("%s %s has a new UID, though git declared it throughout", obj.GetKind(), key)
	}
	w.uids[key][obj.GetUID()] = true
}

func (w *harmWatch) seePassword(secret *unstructured.Unstructured) {
	w.seeUID(secret)
	w.mu.Lock()
	defer w.mu.Unlock()
	password, _, _ := unstructured.NestedString(secret.Object, "data", "password")
	if w.password != "" && password != w.password {
		w.failf("the chart's password changed")
	}
	w.password = password
}

func (w *harmWatch) seeTuned(configMap *unstructured.Unstructured) {
	if configMap.GetName() != "tuned" {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	value, _, _ := unstructured.NestedString(configMap.Object, "data", "tuned")
	if w.tuned && value != tunedByHand {
		w.failf("a field that argocd-cm ignores was overwritten")
	}
	w.tuned = value == tunedByHand
}

// seeApp holds each sync against those before it. The campaign asks for no rollback.
func (w *harmWatch) seeApp(app *api.Application) {
	state := app.Status.OperationState
	if state == nil || state.SyncResult == nil {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	revision, before := state.SyncResult.Revision, w.newest[app.UID]
	if w.commits[revision] == 0 {
		return // It has not been resolved yet.
	}
	if w.commits[revision] < w.commits[before] {
		w.failf("%s went back from the commit %.7s to %.7s", app.Name, before, revision)
	}
	w.newest[app.UID] = revision
}
