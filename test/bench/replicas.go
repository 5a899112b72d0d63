package bench

import (
	"context"
	"fmt"
	"slices"
	"time"

	"headway/syncer/api"
	"headway/test/bench/usage"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/postgres"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

const replicaCount, clusterCount = 3, 6

// replicas compares the memory of replicas with that of one process, over several real clusters, and times a takeover.
func (r *run) replicas(t scope.T) {
	if _, err := postgres.Find(); err != nil {
		r.report("Replicas", "", "not measured: %v", err)
		return
	}
	var alone float64
	scope.Check(t, scope.Run(t.Context(), "one", func(t scope.T) {
		_, grown := r.overClusters(newRig(t, r.Scale), 1)
		alone = grown[0]
	}))
	g := newRigWith(t, r.Scale, harness.Options{Flags: harness.ReplicaFlags(postgres.Start(t).NewDatabase(t))})
	all, grown := r.overClusters(g, replicaCount)
	r.report(fmt.Sprintf("%d apps on %d clusters: memory above idle of one process, and of each of %d replicas", r.Scale, clusterCount, replicaCount), "at most half",
		"%.0f MiB; %.0f MiB, at most %.2f of it", alone, grown, slices.Max(grown)/alone)

	victim := all[len(all)-1]
	app := 0
	for !victim.Runs(appName(app)) {
		app++
	}
	commit := g.repo.Commit(appFiles(app, "1"))
	victim.Kill()
	killed := time.Now()
	for !slices.ContainsFunc(all[:len(all)-1], func(h *harness.Headway) bool { return h.Runs(appName(app)) }) {
		time.Sleep(settlePause)
	}
	running := time.Since(killed)
	g.settled.await(t, appName(app), commit)
	r.report("From kill -9 of a replica until an app of it runs elsewhere; until that has deployed a commit", "20 s", "%.1f s; %.1f s", running.Seconds(), time.Since(killed).Seconds())
}

// overClusters syncs the fleet to several clusters. It returns the processes, and what each then holds more than before.
func (r *run) overClusters(g *rig, processes int) (all []*harness.Headway, grown []float64) {
	g.clusters = []string{api.LocalName}
	for n := 1; n < clusterCount; n++ {
		cluster, name := sandboxtest.Private(g.t, sandbox.Options{}), fmt.Sprint("cluster-", n)
		kube := sandboxtest.Connect(g.t, cluster.Config)
		g.each((g.apps+clusterCount-1-n)/clusterCount, func(ctx context.Context, i int) error { return createNamespace(ctx, kube, appName(i*clusterCount+n)) })
		g.Kube.Apply(harness.ClusterSecret(name, cluster.User("headway", sandbox.Admins)))
		g.clusters = append(g.clusters, name)
	}
	g.startHeadway()
	for all = []*harness.Headway{g.Headway}; len(all) < processes; {
		all = append(all, g.Another())
		g.pids = append(g.pids, all[len(all)-1].Process().PID())
	}
	// What is mapped of the program is left out, as the processes share it.
	held := func() (mib []float64) {
		time.Sleep(window)
		for _, pid := range g.pids {
			sample, err := usage.Of(pid)
			scope.Check(g.t, err)
			mib = append(mib, sample.MiB-sample.ProgramMiB)
		}
		return mib
	}
	idle := held()
	first := g.syncFleet()
	r.report(fmt.Sprintf("First sync of %d apps on %d clusters, by %s", g.apps, clusterCount, map[bool]string{true: "one process", false: "the replicas"}[processes == 1]), "",
		"%.1f s; CPU %.1f s", first.wall.Seconds(), first.cpu.Seconds())
	time.Sleep(r.Rest)
	for i, mib := range held() {
		grown = append(grown, mib-idle[i])
	}
	r.profile(g, fmt.Sprint("replicas", processes))()
	return all, grown
}
