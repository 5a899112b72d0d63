package syncer

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/controller/application"
	"headway/syncer/internal/kube"
	"headway/syncer/internal/kube/control"
	"headway/syncer/internal/ownership"
)

// identifyTimeout is how long the apps of a cluster that hangs wait to learn which cluster it is.
const identifyTimeout = 2 * time.Second

// fleetWork is the engine as the division among replicas sees it.
type fleetWork struct {
	*Engine
	// loads are as of the last call of Destinations.
	loads atomic.Pointer[map[string]application.Load]
}

func (w *fleetWork) Destinations() (all []ownership.Destination, err error) {
	snapshot, err := w.shared.Settings.Whole()
	if err != nil {
		return nil, err
	}
	loads, seen := w.apps.Loads(), map[string]bool{}
	w.loads.Store(&loads)
	for _, config := range snapshot.Clusters {
		if !seen[config.Server] {
			seen[config.Server], all = true, append(all, ownership.Destination{Server: config.Server, Shard: config.Shard, Apps: loads[config.Server].Apps})
		}
	}
	return all, w.apps.Listed()
}

func (w *fleetWork) Idle(server string) bool { return (*w.loads.Load())[server].Operating == 0 }

func (w *fleetWork) Stopped(ctx context.Context, server string) error {
	return wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) { return w.apps.Loads()[server].Here == 0, nil })
}

func (w *fleetWork) Place() {
	w.shared.Destinations.Update()
	w.apps.Place()
	w.shared.Runtime.Changed.Notify()
}

func (w *fleetWork) Learn(server string, uid types.UID) {
	if clusters := w.shared.Fleet.Clusters; clusters.UID(server) != uid {
		clusters.Learn(server, "", uid, time.Now())
	}
}

func (w *fleetWork) Identify(ctx context.Context, server string) types.UID {
	all, clusters := w.shared.Settings.Snapshot().Clusters, w.shared.Fleet.Clusters
	at := slices.IndexFunc(all, func(c settings.Cluster) bool { return c.Server == server })
	if at < 0 {
		return ""
	}
	connection := all[at].Digest
	if server == api.LocalServer {
		connection = ""
	}
	if clusters.Due(server, connection, time.Now()) {
		clusters.Learn(server, connection, w.readIdentity(ctx, all[at]), time.Now())
	}
	return clusters.UID(server)
}

// readIdentity gives "" for a cluster that does not answer, or credentials that may not read a Namespace.
func (w *fleetWork) readIdentity(ctx context.Context, cluster settings.Cluster) types.UID {
	ctx, cancel := context.WithTimeout(ctx, identifyTimeout)
	defer cancel()
	client, _, err := w.dial(ctx, cluster)
	if err != nil {
		return ""
	}
	defer client.Close()
	namespace, err := client.Get(ctx, kube.Key{Resource: control.Namespaces, Name: ownership.IdentityObject.Name})
	if err != nil {
		return ""
	}
	return namespace.GetUID()
}
