package sandbox_test

import (
	"net/http"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	typedv1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// proxied returns a proxy, a direct client, and the same namespace's ConfigMaps through the proxy.
func proxied(t *testing.T) (*faultproxy.Proxy, *sandboxtest.Kube, typedv1.ConfigMapInterface) {
	t.Helper()
	kube := newNamespace(t)
	proxy, via := sandboxtest.Proxy(t, sandboxtest.Shared(t).Config)
	return proxy, kube, sandboxtest.Connect(t, via).Typed.CoreV1().ConfigMaps(kube.Namespace)
}

func watchA(t *testing.T, maps typedv1.ConfigMapInterface) <-chan watch.Event {
	t.Helper()
	w, err := maps.Watch(t.Context(), metav1.ListOptions{FieldSelector: "metadata.name=a", ResourceVersion: "0"})
	scope.Check(t, err)
	t.Cleanup(w.Stop)
	return w.ResultChan()
}

func TestProxyFailsOnlyWhatMatches(t *testing.T) {
	t.Parallel()
	proxy, kube, maps := proxied(t)
	kube.Apply(configMap)
	fault := proxy.Fail(faultproxy.Resource("configmaps").And(faultproxy.Verb("list")), http.StatusUnauthorized)
	if _, err := maps.List(t.Context(), metav1.ListOptions{}); !apierrors.IsUnauthorized(err) {
		t.Errorf("list: %v, want unauthorized", err)
	}
	_, err := maps.Get(t.Context(), "a", metav1.GetOptions{})
	scope.Check(t, err)
	fault.End()
	_, err = maps.List(t.Context(), metav1.ListOptions{})
	scope.Check(t, err)

	proxy.LoseReply(faultproxy.Verb("delete"), 1)
	if err := maps.Delete(t.Context(), "a", metav1.DeleteOptions{}); err == nil || kube.Exists("ConfigMap/a") {
		t.Errorf("a delete whose reply is lost must take effect and fail; it gave %v", err)
	}
}

func TestHungRequestGoesOnWhenTheFaultEnds(t *testing.T) {
	t.Parallel()
	proxy, kube, maps := proxied(t)
	kube.Apply(configMap)
	fault := proxy.Hang(faultproxy.All)
	done := make(chan error)
	go func() { done <- maps.Delete(t.Context(), "a", metav1.DeleteOptions{}) }()
	sandboxtest.Eventually(t, "the request to hang", func() bool { return fault.Hits() == 1 })
	if !kube.Exists("ConfigMap/a") {
		t.Error("the hung request reached the server")
	}
	proxy.Heal()
	scope.Check(t, <-done)
}

func TestProxyDropsAndDelaysEvents(t *testing.T) {
	t.Parallel()
	const pause = 300 * time.Millisecond
	proxy, kube, maps := proxied(t)
	events := watchA(t, maps)
	proxy.DropEvents(faultproxy.Watches("configmaps"), func(e faultproxy.Event) bool { return e.Type == "DELETED" && e.Name == "a" })
	proxy.DelayEvents(faultproxy.Watches(), pause)
	start := time.Now()
	kube.Apply(configMap)
	kube.Delete("ConfigMap/a")
	kube.Apply(configMap)
	if first, second := <-events, <-events; first.Type != watch.Added || second.Type != watch.Added || time.Since(start) < pause {
		t.Errorf("got %s and %s after %s", first.Type, second.Type, time.Since(start))
	}
}

func TestSilencedWatchStaysOpenUntilCut(t *testing.T) {
	t.Parallel()
	proxy, kube, maps := proxied(t)
	silenced := watchA(t, maps)
	proxy.Silence(faultproxy.All)
	fresh := watchA(t, maps)
	kube.Apply(configMap)
	if e := <-fresh; e.Type != watch.Added || proxy.Open(faultproxy.Watches()) != 2 {
		t.Errorf("a new watch got %s, with %d open", e.Type, proxy.Open(faultproxy.Watches()))
	}
	proxy.Cut(faultproxy.All)
	for e := range silenced {
		if e.Type != watch.Error {
			t.Errorf("the silenced watch got %s", e.Type)
		}
	}
	if _, err := maps.List(t.Context(), metav1.ListOptions{}); err == nil || !strings.Contains(err.Error(), "stream error") {
		t.Errorf("a list through a cut connection gave %v", err)
	}
}
