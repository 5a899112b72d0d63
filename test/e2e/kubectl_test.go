package e2e

import (
	"cmp"
	"encoding/json"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

var (
	firstHistorySeed = flag.Uint64("kubectl.seed", 1, "the first seed of the comparison with kubectl apply")
	historySeeds     = flag.Uint64("kubectl.seeds", 1, "how many seeds it runs")
)

// runKubectl runs the real kubectl in a namespace, with manifests as its input.
func runKubectl(t *testing.T, namespace, input string, args ...string) {
	t.Helper()
	args = append([]string{"--kubeconfig", sandboxtest.Shared(t).Kubeconfig, "--cache-dir", t.TempDir(), "--namespace", namespace}, args...)
	command := exec.CommandContext(t.Context(), sandboxtest.Program(t, "kubectl"), args...)
	command.Stdin = strings.NewReader(input)
	if output, err := command.CombinedOutput(); err != nil {
		t.Fatalf("kubectl %v: %v\n%s", args[6:], err, output)
	}
}

// dice fills in a template, and remembers its rolls so that the next manifest differs in only some of them.
type dice struct {
	random *rand.Rand
	rolls  map[string]int
	// filled is the percentage of optional fields that are there.
	filled int
}

// pick returns one of the values, or nil.
func (d *dice) pick(name string, values ...any) any {
	if _, rolled := d.rolls[name]; !rolled {
		if d.rolls[name] = -1; d.random.IntN(100) < d.filled {
			d.rolls[name] = d.random.IntN(len(values))
		}
	}
	if d.rolls[name] < 0 {
		return nil
	}
	return values[d.rolls[name]]
}

func (d *dice) forgetSome() {
	for _, name := range slices.Sorted(maps.Keys(d.rolls)) {
		if d.random.IntN(4) == 0 {
			delete(d.rolls, name)
		}
	}
}

type block = map[string]any

// some returns the fields that are not nil, or nil if there are none.
func some(fields block) any {
	maps.DeleteFunc(fields, func(_ string, value any) bool { return value == nil })
	if len(fields) == 0 {
		return nil
	}
	return fields
}

func (d *dice) texts(name string, values ...any) any {
	return some(block{"a": d.pick(name+"a", values...), "b": d.pick(name+"b", values...), "type": d.pick(name+"type", values...)})
}

// list returns some of the items, in one of two orders, or nil.
func (d *dice) list(name string, items ...any) any {
	var picked []any
	for i, item := range items {
		if d.pick(fmt.Sprint(name, i), true) != nil {
			picked = append(picked, item)
		}
	}
	if d.pick(name+"order", true) != nil {
		slices.Reverse(picked)
	}
	if picked == nil {
		return nil
	}
	return picked
}

func (d *dice) container(name string) any {
	variable := func(key string) any { return some(block{"name": key, "value": d.pick(name+key, "1", "2")}) }
	return some(block{
		"name": name, "image": "shop:1", "workingDir": d.pick(name+"dir", "/a", "/b"), "args": d.list(name+"args", "-a", "-b"),
		"env":             d.list(name+"env", variable("A"), variable("B"), variable("C")),
		"ports":           d.list(name+"ports", some(block{"containerPort": 80, "name": d.pick(name+"port", "http", "web")}), block{"containerPort": 90}),
		"resources":       some(block{"limits": some(block{"cpu": d.pick(name+"cpu", "1000m", 0.5), "memory": d.pick(name+"memory", "1Gi", "2048Mi")})}),
		"securityContext": some(block{"enabled": d.pick(name+"unknown", true), "runAsNonRoot": d.pick(name+"root", true, false)}),
		"readinessProbe":  d.pick(name+"probe", block{"httpGet": block{"port": 80}}, block{"httpGet": block{"port": 90, "path": "/ok"}, "periodSeconds": 3}),
	})
}

// object returns a manifest of a kind. No two of its fields exclude each other, as kubectl fails where a hand edit makes them clash.
func (d *dice) object(apiVersion, kind, name string) block {
	obj := block{"apiVersion": apiVersion, "kind": kind, "metadata": some(block{
		"name": name, "labels": d.texts("label", "1", "2"), "annotations": d.texts("annotation", "1", "2"),
	})}
	switch kind {
	case "ConfigMap", "Secret":
		obj["data"] = d.texts("data", "MQ==", "Mg==")
	case "Service":
		others, _ := d.list("ports", some(block{"name": "b", "port": 81, "targetPort": d.pick("target", 8080, "http")}), block{"name": "c", "port": 82}).([]any)
		obj["spec"] = some(block{
			"selector": d.texts("selector", "1", "2"), "publishNotReadyAddresses": d.pick("publish", true, false),
			"ports": append(others, block{"name": "a", "port": 80}),
		})
	case "Deployment":
		sidecars, _ := d.list("sidecar", d.container("sidecar")).([]any)
		volume := d.pick("source", block{"name": "v", "emptyDir": block{}}, block{"name": "v", "configMap": block{"name": "c"}})
		obj["spec"] = some(block{
			"replicas": 0, "selector": block{"matchLabels": block{"app": name}}, "minReadySeconds": d.pick("ready", 0, 5), "revisionHistoryLimit": d.pick("history", 10, 3),
			"strategy": d.pick("strategy", block{"type": "Recreate"}, block{"type": "RollingUpdate", "rollingUpdate": block{"maxSurge": 2}}),
			"template": block{
				"metadata": some(block{"labels": block{"app": name}, "annotations": d.texts("pod", "1", "2")}),
				"spec": some(block{
					"containers": append(sidecars, d.container("main")), "nodeSelector": d.texts("node", "1", "2"), "automountServiceAccountToken": d.pick("token", true, false),
					"tolerations": d.list("tolerations", block{"key": "a", "operator": "Exists"}, block{"key": "b", "value": "1"}),
					"volumes":     d.list("volumes", cmp.Or[any](volume, block{"name": "v", "emptyDir": block{"medium": "Memory"}}), block{"name": "w", "emptyDir": block{}}),
				}),
			},
		})
	default:
		item := func(key string) any { return some(block{"name": key, "size": d.pick("item"+key, 0, 2)}) }
		obj["spec"] = some(block{
			"on": d.pick("on", true, false), "items": d.list("items", item("a"), item("b")), "shape": d.pick("shape", "text", block{"a": 1}, []any{1}),
			"values": some(block{"flat": d.pick("flat", 1, 2), "deep": d.texts("deep", "1", "2")}),
		})
	}
	some(obj)
	return obj
}

// objectHistory is one object that Headway syncs in one namespace and kubectl applies in another.
type objectHistory struct {
	apiVersion, kind, name string
	git                    *dice
	story                  []string
}

func (o *objectHistory) manifest(t *testing.T) string {
	data, err := json.Marshal(o.git.object(o.apiVersion, o.kind, o.name))
	scope.Check(t, err)
	return string(data)
}

func (o *objectHistory) ref() string {
	if group, _, ok := strings.Cut(o.apiVersion, "/"); ok {
		return o.kind + "." + group + "/" + o.name
	}
	return o.kind + "/" + o.name
}

// editByHand adds and changes fields in both namespaces, as another manager.
func (o *objectHistory) editByHand(t *testing.T, random *rand.Rand, places ...*sandboxtest.Kube) {
	edit := (&dice{random: random, rolls: map[string]int{}, filled: 25}).object(o.apiVersion, o.kind, o.name)
	if random.IntN(3) == 0 {
		scope.Check(t, json.Unmarshal([]byte(`{"metadata": {"labels": {"a": null}, "annotations": {"b": null}}}`), &edit))
	}
	patch, err := json.Marshal(edit)
	scope.Check(t, err)
	how := types.StrategicMergePatchType
	if o.kind == "Widget" || random.IntN(3) == 0 {
		how = types.MergePatchType // It replaces lists, and so removes items.
	}
	kind, _, _ := strings.Cut(o.ref(), "/")
	for _, place := range places {
		_, err = place.Resource(kind).Patch(t.Context(), o.name, how, patch, metav1.PatchOptions{FieldManager: "someone", FieldValidation: "Ignore"})
	}
	// An edit that is invalid is refused in both places.
	o.story = append(o.story, fmt.Sprintf("by hand (%s, %v): %s", how, err, patch))
}

// difference leaves out what Headway adds to an object, and what the cluster gives each object again.
func (o *objectHistory) difference(byHeadway, byKubectl *sandboxtest.Kube) string {
	var sides [2]block
	for i, place := range []*sandboxtest.Kube{byKubectl, byHeadway} {
		obj := place.Get(o.ref())
		annotations := obj.GetAnnotations()
		for _, key := range []string{api.AnnotationTrackingID, corev1.LastAppliedConfigAnnotation, "deployment.kubernetes.io/revision"} {
			delete(annotations, key)
		}
		obj.Object["metadata"] = fmt.Sprint(obj.GetLabels(), annotations)
		for _, path := range [][]string{{"status"}, {"spec", "clusterIP"}, {"spec", "clusterIPs"}} {
			unstructured.RemoveNestedField(obj.Object, path...)
		}
		sides[i] = obj.Object
	}
	return gocmp.Diff(sides[0], sides[1])
}

func TestASyncLeavesWhatKubectlApplyLeaves(t *testing.T) {
	t.Parallel()
	sandboxtest.Program(t, "kubectl")
	for seed := *firstHistorySeed; seed < *firstHistorySeed+*historySeeds; seed++ {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { followHistories(t, rand.New(rand.NewPCG(seed, 0))) })
	}
}

func followHistories(t *testing.T, random *rand.Rand) {
	const commits = 4
	h := harness.Shared(t)
	app := h.NewApp(oneFile(harness.ConfigMap("first", "1")))
	twin := h.Kube.NewNamespace()
	app.Apply(strings.ReplaceAll(widgetCRD, harness.NameToken, app.Name))
	runKubectl(t, twin.Namespace, "", "wait", "--for=condition=Established", "crd/widgets."+app.Name+".example.com")

	// Each way to start gets an object of each kind. The twin of one that was applied server-side is applied as usual.
	apply := []string{"apply", "--validate=false", "-f", "-"}
	var all []*objectHistory
	for i, start := range []struct{ ours, twin []string }{
		{nil, nil},
		{append(apply, "--field-manager="+argoManager), apply},
		{[]string{"create", "--validate=false", "--field-manager=helm", "-f", "-"}, []string{"create", "--validate=false", "-f", "-"}},
		{append(apply, "--server-side", "--field-manager="+[]string{argoManager, "headway"}[random.IntN(2)]), apply},
	} {
		var manifests []string
		for j, kind := range [][2]string{
			{"v1", "ConfigMap"}, {"v1", "Secret"}, {"v1", "Service"}, {"apps/v1", "Deployment"}, {"apps/v1", "Deployment"}, {app.Name + ".example.com/v1", "Widget"},
		} {
			o := &objectHistory{apiVersion: kind[0], kind: kind[1], name: fmt.Sprintf("o%d-%d", i, j)}
			// Server-side apply would refuse an unknown field.
			o.git = &dice{random: random, rolls: map[string]int{"mainunknown": -1, "sidecarunknown": -1}, filled: 55}
			o.story = []string{fmt.Sprintf("kubectl %v: %s", start.ours, o.manifest(t))}
			all, manifests = append(all, o), append(manifests, o.manifest(t))
		}
		if start.ours != nil {
			runKubectl(t, app.Namespace, strings.Join(manifests, "\n"), start.ours...)
			runKubectl(t, twin.Namespace, strings.Join(manifests, "\n"), start.twin...)
		}
	}

	for commit := range commits {
		var manifests []string
		for _, o := range all {
			if commit > 0 && random.IntN(2) == 0 {
				o.editByHand(t, random, app.Kube, twin)
			}
			if random.IntN(4) > 0 {
				o.git.forgetSome()
			}
			manifests, o.story = append(manifests, o.manifest(t)), append(o.story, "git: "+o.manifest(t))
		}
		app.Replace(harness.Files{"all.yaml": harness.Documents(manifests...), "README": fmt.Sprint(commit)})
		runKubectl(t, twin.Namespace, strings.Join(manifests, "\n"), apply...)

		// A watch may lag, so a wrong verdict counts only if it lasts.
		var wrong string
		if !sandboxtest.Poll(t.Context(), 20*time.Second, func() bool {
			status := app.WaitStatus(api.OutOfSync).Status
			wrong = ""
			for _, o := range all {
				if slices.ContainsFunc(status.Resources, func(r api.ResourceStatus) bool { return r.Name == o.name && r.Status == api.Synced }) {
					wrong += o.report(app.Kube, twin)
				}
			}
			return wrong == ""
		}) {
			t.Fatalf("Synced is shown, though kubectl apply would change it:\n%s", wrong)
		}

		app.MustSync()
		for _, o := range all {
			if report := o.report(app.Kube, twin); report != "" {
				t.Fatalf("the sync left something else than kubectl apply:\n%s", report)
			}
		}
		wantSyncedAgain(t, app)
	}
}

// report is empty if the two objects are equal.
func (o *objectHistory) report(byHeadway, byKubectl *sandboxtest.Kube) string {
	if difference := o.difference(byHeadway, byKubectl); difference != "" {
		return fmt.Sprintf("%s (-kubectl +Headway):\n%s\n%s\n", o.ref(), difference, strings.Join(o.story, "\n"))
	}
	return ""
}
