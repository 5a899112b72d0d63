package sandboxtest

import (
	"strings"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
)

type servedKind struct {
	resource   schema.GroupVersionResource
	namespaced bool
}

// kinds remembers what one API server serves, so that tests share the cost of discovery.
type kinds struct {
	mu    sync.Mutex
	known map[string]servedKind // by "Kind.group", and by "Kind" for the first group that has it
}

var kindsByHost sync.Map

func kindsOf(host string) *kinds {
	k, _ := kindsByHost.LoadOrStore(host, &kinds{known: map[string]servedKind{}})
	return k.(*kinds)
}

func (k *kinds) find(client discovery.DiscoveryInterface, kind string) (servedKind, bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if _, ok := k.known[kind]; !ok {
		k.discover(client)
	}
	found, ok := k.known[kind]
	return found, ok
}

func (k *kinds) discover(client discovery.DiscoveryInterface) {
	// One broken API must not hide the others, and the caller tries again for what is missing.
	lists, _ := client.ServerPreferredResources()
	for _, list := range lists {
		gv, err := schema.ParseGroupVersion(list.GroupVersion)
		if err != nil {
			continue
		}
		for _, r := range list.APIResources {
			if strings.Contains(r.Name, "/") {
				continue
			}
			served := servedKind{gv.WithResource(r.Name), r.Namespaced}
			k.known[r.Kind+"."+gv.Group] = served
			if _, taken := k.known[r.Kind]; !taken {
				k.known[r.Kind] = served
			}
		}
	}
}
