package e2e

import (
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/api"
	"headway/syncer/model"
	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

// shopChart has a Deployment with the parameters replicas and tag, and these files as more templates.
func shopChart(templates harness.Files) harness.Files {
	files := templates.Under("templates")
	files["Chart.yaml"], files["values.yaml"] = "apiVersion: v2\nname: shop\nversion: 1.0.0\n", "replicas: 1\ntag: '1.0'\n"
	files["templates/web.yaml"] = harness.Deployment("web", "shop:{{ .Values.tag }}") + "\n  replicas: {{ .Values.replicas }}\n"
	return files
}

// parameters sets the app's Helm parameters, given as names and values.
func parameters(pairs ...string) harness.AppOption {
	return func(app *api.Application) {
		app.Spec.Source.Helm = &api.Helm{}
		for pair := range slices.Chunk(pairs, 2) {
			app.Spec.Source.Helm.Parameters = append(app.Spec.Source.Helm.Parameters, api.HelmParameter{Name: pair[0], Value: pair[1]})
		}
	}
}

func only(kind, name string) harness.SyncOption {
	return func(op *api.Operation) {
		op.Sync.Resources = append(op.Sync.Resources, api.SyncResource{Group: map[string]string{"Deployment": "apps"}[kind], Kind: kind, Name: name})
	}
}

// content is what a deploy can change of an object. It is empty for one that does not exist.
func content(t *testing.T, obj map[string]any) string {
	t.Helper()
	if obj == nil {
		return ""
	}
	wave, _, _ := unstructured.NestedString(obj, "metadata", "annotations", api.AnnotationSyncWave)
	text, err := json.Marshal([]any{obj["data"], obj["spec"], wave})
	scope.Check(t, err)
	return string(text)
}

func liveContents(t *testing.T, app *harness.App) map[string]string {
	t.Helper()
	all := map[string]string{}
	for _, obj := range slices.Concat(app.List("ConfigMap"), app.List("Deployment")) {
		if obj.GetAnnotations()[api.AnnotationTrackingID] != "" {
			all[obj.GetKind()+" "+obj.GetName()] = content(t, obj.Object)
		}
	}
	return all
}

// storedDiffs has the two states of each object that the history says an operation changed.
func storedDiffs(t *testing.T, h *harness.Headway, id string) map[string][2]string {
	t.Helper()
	var changes struct {
		Items []struct {
			Ref           model.Ref
			Before, After map[string]any
		}
	}
	h.Admin().JSON(http.MethodGet, "/api/v1/operations/"+id+"/changes", nil, &changes)
	found := map[string][2]string{}
	for _, change := range changes.Items {
		found[change.Ref.Kind+" "+change.Ref.Name] = [2]string{content(t, change.Before), content(t, change.After)}
	}
	return found
}

// randomDeploys changes one app in the ways that people do.
type randomDeploys struct {
	*rand.Rand
	app    *harness.App
	serial int
}

func (d *randomDeploys) commit(more harness.Files) {
	for _, name := range []string{"a", "b", "c"} {
		if d.IntN(4) > 0 {
			more[name+".yaml"] = harness.ConfigMap(name, strconv.Itoa(d.IntN(3)), harness.Wave(d.IntN(2)))
		}
	}
	d.serial++
	more["serial.yaml"] = harness.ConfigMap("serial", strconv.Itoa(d.serial))
	d.app.Replace(shopChart(more))
	d.app.Refresh()
}

func (d *randomDeploys) override(tag string) {
	d.app.Update(parameters("replicas", strconv.Itoa(1+d.IntN(2)), "tag", tag))
}

func (d *randomDeploys) kinds() map[string]func() *harness.Operation {
	app, prune := d.app, func(op *api.Operation) { op.Sync.Prune = d.IntN(2) == 0 }
	return map[string]func() *harness.Operation{
		"commit":   func() *harness.Operation { d.commit(harness.Files{}); return app.MustSync(prune) },
		"override": func() *harness.Operation { d.override(fmt.Sprint("2.", d.IntN(9))); return app.MustSync(prune) },
		"partial":  func() *harness.Operation { d.commit(harness.Files{}); return app.MustSync(only("ConfigMap", "serial")) },
		"failed": func() *harness.Operation {
			d.commit(harness.Files{"job.yaml": harness.Job("check", "db:fail", harness.Hook(api.Sync), harness.Wave(1))})
			defer d.commit(harness.Files{})
			return app.Sync(prune)
		},
		"terminated": func() *harness.Operation {
			d.commit(harness.Files{"late.yaml": harness.ConfigMap("late", "1", harness.Wave(2))})
			d.override("3-missing")
			defer d.override("1.0")
			app.StartSync(prune)
			app.WaitCause("ImagePull")
			return app.Terminate()
		},
		"rollback": func() *harness.Operation {
			history := app.Application().Status.History
			return app.Request("/rollback", map[string]any{"id": history[d.IntN(len(history))].ID, "prune": d.IntN(2) == 0})
		},
	}
}

func TestStoredDiffsAreWhatChangedInTheCluster(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			h := harness.Shared(t)
			deploys := &randomDeploys{Rand: rand.New(rand.NewPCG(seed, 21)), app: h.SyncedApp(shopChart(harness.Files{}))}
			kinds, wanted := deploys.kinds(), map[string]map[string][2]string{}
			names := slices.Repeat(slices.Sorted(maps.Keys(kinds)), 2)
			deploys.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			for _, name := range names {
				before := liveContents(t, deploys.app)
				op := deploys.app.Ended(kinds[name]())
				after, want := liveContents(t, deploys.app), map[string][2]string{}
				for _, key := range slices.Concat(slices.Collect(maps.Keys(before)), slices.Collect(maps.Keys(after))) {
					if before[key] != after[key] {
						want[key] = [2]string{before[key], after[key]}
					}
				}
				if wanted[op.ID] = want; op.Applied.Kept != model.KeptAll || op.Applied.Partial != (name == "partial") {
					t.Errorf("a deploy of the kind %s has %+v", name, op.Applied)
				}
			}
			// They are read only now, so that later deploys have had their chance to alter them.
			for id, want := range wanted {
				if diff := cmp.Diff(want, storedDiffs(t, h, id)); diff != "" {
					t.Errorf("operation %s (-cluster +history):\n%s", id, diff)
				}
			}
		})
	}
}
