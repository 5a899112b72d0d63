package bench

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/test/bench/usage"
	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

const (
	singleSamples = 5
	waves         = 10
)

// single measures latencies with one app.
func (r *run) single(t scope.T) {
	g := newRig(t, 1)
	g.startHeadway()
	g.syncFleet()
	kube := g.Kube.In(appName(0))
	// Each ConfigMap's version and generation of edits, so that a state before an edit is never taken for one after it.
	live, edits := newBoard(), 0
	g.Follow(corev1.SchemeGroupVersion.WithResource("configmaps"), kube.Namespace, func(obj *unstructured.Unstructured) {
		value, _, _ := unstructured.NestedString(obj.Object, "data", "value")
		if value == "drifted" {
			edits++
		}
		live.set(obj.GetName(), fmt.Sprint(strings.TrimLeft(value, "x"), " after ", edits))
	})

	var applied, healed, waved times
	for i := 1; i <= singleSamples; i++ {
		commit, sent := g.push(appFiles(0, strconv.Itoa(i)))
		live.await(t, "config-0", fmt.Sprint(i, " after ", i-1))
		applied = append(applied, time.Since(sent))
		g.awaitAll(commit)

		time.Sleep(settlePause)
		start := time.Now()
		kube.Patch("ConfigMap/config-0", "data: {value: drifted}")
		live.await(t, "config-0", fmt.Sprint(i, " after ", i))
		healed = append(healed, time.Since(start))
	}
	for i := range singleSamples {
		files := harness.Files{}
		for wave := range waves {
			name := fmt.Sprintf("wave-%d", wave)
			files[name+".yaml"] = configMap(name, strconv.Itoa(i), harness.Wave(wave))
		}
		commit, sent := g.push(files.Under("apps/" + appName(0)))
		g.awaitAll(commit)
		waved = append(waved, time.Since(sent))
	}
	r.report("One app: webhook to applied", "0.2 s", "%s", applied)
	r.report("Drift to healed", "0.1 s", "%s", healed)
	r.report("Ten waves of one ConfigMap each: webhook to Synced", "1 s", "%s", waved)
}

func (r *run) bigApp(t scope.T) {
	g := newRig(t, 1)
	g.startHeadway()
	manifests := make([]string, r.BigApp)
	for i := range manifests {
		manifests[i] = configMap(fmt.Sprintf("config-%d", i), "")
	}
	stop := r.profile(g, "big")
	first := g.firstSync(harness.Files{"apps/" + appName(0) + "/all.yaml": harness.Documents(manifests...)})
	stop()
	stored, err := g.Kube.Get("Application/" + appName(0)).MarshalJSON()
	scope.Check(t, err)
	r.report(fmt.Sprintf("One app of %d objects", r.BigApp), "syncs; under 1536 KiB", "%.1f s; peak %.0f MiB; the Application is %d KiB",
		first.wall.Seconds(), first.peak.MiB, len(stored)>>10)
}

// unmanaged compares two starts of a small fleet, before and after the cluster is filled with
// ConfigMaps. That is the worst case, as the apps use that kind.
func (r *run) unmanaged(t scope.T) {
	g := newRig(t, len(tools))
	g.startHeadway()
	g.syncFleet()
	peakBefore, restBefore := r.memoryAfterRestart(g, "1")

	others := g.Kube.CreateNamespace("unmanaged")
	g.Stop()
	g.each(r.Unmanaged, func(ctx context.Context, i int) error {
		_, err := others.Typed.CoreV1().ConfigMaps(others.Namespace).Create(ctx, &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprintf("other-%d", i)},
			Data:       map[string]string{"value": strings.Repeat("x", configMapBytes)},
		}, metav1.CreateOptions{})
		return err
	})
	peak, rest := r.memoryAfterRestart(g, "2")
	r.profile(g, "unmanaged")()
	r.report(fmt.Sprintf("%d objects that no app manages", r.Unmanaged), "50 MiB more", "%+.0f MiB at the peak, %+.0f MiB at rest",
		peak-peakBefore, rest-restBefore)
}

// memoryAfterRestart starts Headway again, and has it sync a new version of every app.
func (r *run) memoryAfterRestart(g *rig, version string) (peakMiB, restMiB float64) {
	g.Kill()
	var commit string
	for i := range g.apps {
		commit = g.repo.Commit(appFiles(i, version))
	}
	g.Launch()
	g.pids = []int{g.Process().PID()}
	peak := usage.Peak(g.t.Context(), g.pids...)
	g.awaitAll(commit)
	time.Sleep(r.Rest)
	return peak().MiB, g.usage().MiB
}
