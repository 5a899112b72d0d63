package bench

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"

	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// commitSamples covers each kind of source twice.
const commitSamples = 6

// floor is the time to apply a fleet's objects straight to a new API server.
func (r *run) floor(t scope.T, apps int) time.Duration {
	if _, ok := r.floors[apps]; !ok {
		scope.Check(t, scope.Run(t.Context(), "floor", func(t scope.T) { r.floors[apps] = applyDirectly(newRig(t, apps)) }))
		r.report(fmt.Sprintf("Floor: %d apps' objects applied directly", apps), "", "%.1f s", r.floors[apps].wall.Seconds())
	}
	return r.floors[apps].wall
}

func applyDirectly(g *rig) cost {
	manifests := sandboxtest.Parse(g.t, harness.Documents(slices.Collect(maps.Values(objects("0")))...))
	var clients []dynamic.ResourceInterface
	for i := range g.apps {
		for _, obj := range manifests {
			clients = append(clients, g.Kube.In(appName(i)).Resource(obj.GetKind()))
		}
	}
	allCPU, start := g.allCPU(), time.Now()
	g.each(len(clients), func(ctx context.Context, i int) error {
		return apply(ctx, clients[i], manifests[i%len(manifests)])
	})
	return cost{wall: time.Since(start), allCPU: g.allCPU() - allCPU}
}

func apply(ctx context.Context, client dynamic.ResourceInterface, obj *unstructured.Unstructured) error {
	_, err := client.Apply(ctx, obj.GetName(), obj, metav1.ApplyOptions{FieldManager: "bench", Force: true})
	return err
}

func (r *run) fleet(t scope.T) { r.fleetOf(t, r.Apps) }
func (r *run) scale(t scope.T) { r.fleetOf(t, r.Scale) }

// peakTarget is for the sizes that have one.
var peakTarget = map[int]string{200: "130 MiB", 2000: "350 MiB", 10000: "1,300 MiB"}

func (r *run) fleetOf(t scope.T, apps int) {
	floor := r.floor(t, apps)
	g := newRig(t, apps)
	g.startHeadway()
	stop := r.profile(g, fmt.Sprint("fleet", apps))
	first := g.syncFleet()
	stop()
	r.report(fmt.Sprintf("First sync of %d apps", apps), "2.1 × floor, or see beside", "%s", inFloors(first.wall, floor))
	r.report("Headway's CPU time for that", "see beside", "%s", inFloors(first.cpu, floor))
	// Unlike the time, this ratio means something on a busy machine too.
	r.report("CPU time of everything, the control plane included", "", "%.1f s, %.1f × the floor's",
		first.allCPU.Seconds(), first.allCPU.Seconds()/r.floors[apps].allCPU.Seconds())
	r.report("Peak memory", peakTarget[apps], "%.0f MiB, of which %.0f is the mapped program", first.peak.MiB, first.peak.ProgramMiB)
	writes, count := g.Writes(0), float64(apps)
	r.report("Writes for each app", "", "%.1f applies, %.1f dry runs, %.1f of status", float64(len(writes.Where(g.inAppNamespace).Real()))/count,
		float64(len(writes.DryRuns()))/count, float64(len(writes.To("applications")))/count)

	mark, renders := g.Cluster.Mark(), g.System().Renders.Renders
	stop = r.profile(g, "commit")
	latencies, trail := g.commitToOne()
	stop()
	others := g.Writes(mark).DryRuns().Where(func(w sandbox.Write) bool { return w.Namespace > appName(len(latencies)-1) })
	r.report("A commit to one app of the fleet: webhook to Synced", "0.25 s", "%s", latencies)
	r.report("Renders for each such commit; dry runs for other apps", "1; 0", "%.1f; %d",
		float64(g.System().Renders.Renders-renders)/float64(len(latencies)), len(others))
	r.report("Until every other app's status names the last commit", "", "%.1f s", trail.Seconds())

	r.plan(g)
	r.atRest(g)
	r.restart(g, floor)
}

func (g *rig) inAppNamespace(w sandbox.Write) bool { return w.Namespace != g.Namespace }

// commitToOne commits to each of the first few apps in turn. trail is how long the others take to record the last commit.
func (g *rig) commitToOne() (latencies times, trail time.Duration) {
	var commit string
	var sent time.Time
	for i := range min(commitSamples, g.apps) {
		// The others have been compared by then. In a large fleet they still record the commit before.
		time.Sleep(time.Duration(g.apps) * 2 * time.Millisecond)
		commit, sent = g.push(g.files(i, "1"))
		g.settled.await(g.t, appName(i), commit)
		latencies = append(latencies, time.Since(sent))
	}
	g.awaitAll(commit)
	return latencies, time.Since(sent)
}

func (r *run) atRest(g *rig) {
	time.Sleep(settlePause)
	mark, before := g.Cluster.Mark(), g.usage()
	stop := r.profile(g, "rest")
	time.Sleep(r.Rest)
	stop()
	after := g.usage()
	writes := g.Writes(mark).Where(func(w sandbox.Write) bool { return w.Resource != "leases" })
	r.report(fmt.Sprintf("At rest for %s", r.Rest), "no writes but the Lease; 1%", "%d writes; %.2f%% of a core; %.0f MiB",
		len(writes), 100*(after.CPU-before.CPU).Seconds()/r.Rest.Seconds(), after.MiB)
}

func (r *run) restart(g *rig, floor time.Duration) {
	admin := g.Admin()
	g.Stop()
	mark, start := g.Cluster.Mark(), time.Now()
	g.Start()
	g.Eventually("every app to be compared", func() bool {
		time.Sleep(time.Duration(g.apps) * 200 * time.Microsecond) // The question itself costs time.
		// An app has revisions only once this process has compared it.
		var states struct {
			Items []struct{ Revisions []model.Revision }
		}
		admin.JSON(http.MethodGet, "/api/v1/states", nil, &states)
		compared := slices.DeleteFunc(states.Items, func(s struct{ Revisions []model.Revision }) bool { return len(s.Revisions) == 0 })
		return len(compared) == g.apps
	})
	took := time.Since(start)
	time.Sleep(settlePause)
	writes := g.Writes(mark).Where(g.inAppNamespace)
	r.report("Restart with a warm data directory, until current", "no render, apply or dry run", "%s; %d renders, %d applies, %d dry runs",
		inFloors(took, floor), g.System().Renders.Renders, len(writes.Real()), len(writes.DryRuns()))
}

// plan times branches that each change one app. The first also fetches the repository's history.
func (r *run) plan(g *rig) {
	admin, renders := g.Admin(), g.System().Renders.Renders
	var latencies times
	for i := range min(commitSamples, g.apps) {
		branch := fmt.Sprint("change-", i)
		g.repo.Branch(branch).Commit(appFiles(i, "planned"))
		time.Sleep(settlePause)
		var plan model.Plan
		start := time.Now()
		admin.JSON(http.MethodPost, "/api/v1/plan", map[string]string{"repo": g.repo.URL, "revision": branch}, &plan)
		if latencies = append(latencies, time.Since(start)); plan.Verdict != model.PlanSyncs || len(plan.Apps) != 1 || plan.Apps[0].Name != appName(i) {
			g.t.Fatalf("the plan of a change to %s is %+v", appName(i), plan)
		}
	}
	r.report(fmt.Sprintf("The plan of a branch that changes one app of %d; its renders", g.apps), "2 s; 1", "%s; %.1f",
		latencies, float64(g.System().Renders.Renders-renders)/float64(len(latencies)))
}
