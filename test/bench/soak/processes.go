package soak

import (
	"encoding/json"
	"fmt"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/postgres"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

const (
	// stopPatience is what a pod would get after SIGTERM. A hung cluster may keep Headway from releasing its Lease.
	stopPatience = 10 * time.Second
	// addedClusters is how many replicas have beside the local one.
	addedClusters = 5
)

// process is one Headway, with its own data directory and its own way to the cluster.
type process struct {
	*harness.Headway
	admin  *harness.Client
	frozen bool
}

// group is a writer and a standby, or replicas. Requests, webhooks and faults go to one process at a time:
// the one that was last known to write, or each replica in turn.
type group struct {
	all    []*process
	writes atomic.Int32
	// database is nil unless they are replicas.
	database *postgres.Server
	clusters []string
}

func startGroup(t scope.T, setup string, replicas int) *group {
	g, options := &group{clusters: []string{api.LocalName}}, harness.Options{Cluster: sandboxtest.Private(t, sandbox.Options{}), Proxied: true, Setup: setup}
	if replicas > 0 {
		g.database = postgres.Start(t)
		options.Flags = harness.ReplicaFlags(g.database.NewDatabase(t))
	}
	first := harness.Start(t, options)
	g.all = []*process{{Headway: first, admin: first.Admin()}}
	for len(g.all) < max(replicas, 2) {
		next := first.Another()
		g.all = append(g.all, &process{Headway: next, admin: next.Admin()})
	}
	for i := 0; replicas > 0 && i < addedClusters; i++ {
		g.clusters = append(g.clusters, fmt.Sprint("cluster-", i))
		first.AddCluster(g.clusters[i+1], false)
	}
	return g
}

func (g *group) writer() *process { return g.all[g.writes.Load()] }

// next returns the position of the process after the writer that can answer, if there is one.
func (g *group) next() (int32, bool) {
	for i := range len(g.all) - 1 {
		if at := (int(g.writes.Load()) + i + 1) % len(g.all); g.all[at].Process() != nil && !g.all[at].frozen {
			return int32(at), true //nolint:gosec // There are few.
		}
	}
	return 0, false
}

// followLease notices a standby that has taken over, as it does when the writer is cut off for long. Replicas take turns.
func (g *group) followLease() {
	at, ok := g.next()
	if !ok {
		return
	}
	resp, err := g.all[at].admin.Try(http.MethodGet, "/api/v1/system", nil)
	var system model.System
	if err == nil && resp.Code == http.StatusOK && json.Unmarshal([]byte(resp.Body), &system) == nil && system.ReadOnly == "" {
		g.writes.Store(at)
	}
}

// failOver stops the writer, gracefully or not, and returns how to start it again.
func (g *group) failOver(graceful bool) (end func()) {
	at, ok := g.next()
	if !ok {
		return nil
	}
	old := g.writer()
	if graceful {
		old.Process().Signal(syscall.SIGTERM)
		select {
		case <-old.Process().Done():
		case <-time.After(stopPatience):
		}
	}
	old.Kill()
	g.writes.Store(at)
	return old.Launch
}

// freeze pauses the writer, and returns how to wake it.
func (g *group) freeze() (end func()) {
	at, ok := g.next()
	if !ok {
		return nil
	}
	old := g.writer()
	old.frozen = true
	g.writes.Store(at)
	old.Process().Signal(syscall.SIGSTOP)
	return func() {
		old.Process().Signal(syscall.SIGCONT)
		old.frozen = false
	}
}

func (g *group) checkRunning(t scope.T) {
	for _, h := range g.all {
		if process := h.Process(); process != nil && process.Ended() {
			t.Fatalf("Headway exited: %v", process.Wait())
		}
	}
}
