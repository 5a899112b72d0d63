package soak

import (
	"encoding/json"
	"net/http"
	"sync/atomic"
	"syscall"
	"time"

	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// stopPatience is what a pod would get after SIGTERM. A hung cluster may keep Headway from releasing its Lease.
const stopPatience = 10 * time.Second

// process is one Headway, with its own data directory and its own way to the cluster.
type process struct {
	*harness.Headway
	admin *harness.Client
}

// pair is a writer and a standby. Requests, webhooks and faults go to the one that was last known to write.
type pair struct {
	both   [2]*process
	writes atomic.Int32
}

func startPair(t scope.T, setup string) *pair {
	first := harness.Start(t, harness.Options{Cluster: sandboxtest.Private(t, sandbox.Options{}), Proxied: true, Setup: setup})
	second := harness.Start(t, harness.Options{Cluster: first.Cluster, Namespace: first.Namespace, Proxied: true})
	return &pair{both: [2]*process{{first, first.Admin()}, {second, second.Admin()}}}
}

func (p *pair) writer() *process  { return p.both[p.writes.Load()] }
func (p *pair) standby() *process { return p.both[1-p.writes.Load()] }
func (p *pair) swap()             { p.writes.Store(1 - p.writes.Load()) }

// followLease notices a standby that has taken over, as it does when the writer is cut off for long.
func (p *pair) followLease() {
	resp, err := p.standby().admin.Try(http.MethodGet, "/api/v1/system", nil)
	var system model.System
	if err == nil && resp.Code == http.StatusOK && json.Unmarshal([]byte(resp.Body), &system) == nil && system.ReadOnly == "" {
		p.swap()
	}
}

// failOver stops the writer, gracefully or not, and returns how to start it again as the standby.
func (p *pair) failOver(graceful bool) (end func()) {
	if p.standby().Process() == nil {
		return nil
	}
	old := p.writer()
	if graceful {
		old.Process().Signal(syscall.SIGTERM)
		select {
		case <-old.Process().Done():
		case <-time.After(stopPatience):
		}
	}
	old.Kill()
	p.swap()
	return old.Launch
}

func (p *pair) checkRunning(t scope.T) {
	for _, h := range p.both {
		if process := h.Process(); process != nil && process.Ended() {
			t.Fatalf("Headway exited: %v", process.Wait())
		}
	}
}
