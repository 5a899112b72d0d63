package kube

import (
	"fmt"
	"log/slog"
	"runtime"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"headway/syncer/internal/config/settings"
	. "headway/syncer/internal/kube/kubetest"
	"headway/syncer/model"
)

// It is not parallel, as it weighs the whole heap.
func TestMemoryOfObjectsThatNoAppManages(t *testing.T) {
	const objects = 5000
	const pod = `, "ownerReferences": [{"kind": "ReplicaSet", "name": "storefront-%010[2]d", "uid": "%036[2]d"}]},
	  "spec": {"restartPolicy": "Always", "containers": [{"name": "web", "image": "registry.example/shop/storefront:%[2]d"}]},
	  "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}`
	for _, c := range []struct {
		kind, rest, appNamespace string
		maxBytes                 uint64
	}{
		{"ConfigMap", `}, "data": {"value": "%0500[1]d"}}`, "storefront", 300},
		{"Pod", pod, "elsewhere", 300},
		{"Pod", pod, "storefront", 699}, // 50,000 are then 50 MiB, with a heap half again as large as what is live.
	} {
		s := settings.Parse(settings.Input{})
		cluster := Must(New(Config{REST: &rest.Config{Host: "https://test"}, Settings: func() *settings.Snapshot { return s }, Log: slog.Default()}))(t)
		w := cluster.Open("app", func() {}).want([]model.Ref{{Kind: c.kind, Namespace: c.appNamespace, Name: "a"}})[0]
		before := heapBytes()
		for i := range objects {
			w.put(&unstructured.Unstructured{Object: decode(fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "`+c.kind+`",
			  "metadata": {"name": "storefront-%016[1]d", "namespace": "storefront", "uid": "1%035[1]d", "resourceVersion": "1%07[1]d", "generateName": "%[2]d"`+c.rest, i, i/5))}, s)
		}
		each := (heapBytes() - before) / objects
		t.Logf("with an app in %s, a %s takes %d bytes", c.appNamespace, c.kind, each)
		if each > c.maxBytes || len(w.slots)+len(w.stubs) != objects {
			t.Errorf("%d %ss take %d bytes each, want at most %d", len(w.slots)+len(w.stubs), c.kind, each, c.maxBytes)
		}
	}
}

func heapBytes() uint64 {
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return stats.HeapAlloc
}
