package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"headway/test/e2e/harness"

	"headway/syncer/api"
	"headway/syncer/model"
)

// defineOperatorKind installs a kind under its real name, with no schema and no controller.
func defineOperatorKind(h *harness.Headway, group, version, kind string) {
	h.Kube.Apply(fmt.Sprintf(`apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[4]s.%[1]s, annotations: {api-approved.kubernetes.io: unapproved}}
spec:
  group: %[1]s
  scope: Namespaced
  names: {kind: %[3]s, plural: %[4]s}
  versions: [{name: %[2]s, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`,
		group, version, kind, strings.ToLower(kind)+"s"))
	h.Kube.List(kind + "." + group) // This waits until it is served.
}

// peakMemory is the most that Headway's main process has held, in MiB. The kernel's count is not exact, so a later reading can be lower.
func peakMemory(t *testing.T, h *harness.Headway) float64 {
	process, err := procfs.NewProc(h.Process().PID())
	if err != nil {
		t.Fatal(err)
	}
	status, err := process.NewStatus()
	if err != nil {
		t.Fatal(err)
	}
	return float64(status.VmHWM) / (1 << 20)
}

func TestGreedyExpressionFailsOnlyItsApp(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{})
	ignoring := func(expression string) harness.AppOption {
		return func(app *api.Application) {
			app.Spec.IgnoreDifferences = []api.IgnoreDifference{{Kind: "ConfigMap", JQPathExpressions: []string{expression}}}
		}
	}
	files := harness.Files{"a.yaml": harness.ConfigMap("a", "1")}
	greedy, modest := h.SyncedApp(files), h.SyncedApp(files, ignoring(".data.value"))
	before := peakMemory(t, h)
	for _, expression := range []string{
		`.data[] | select(reduce range(40) as $i (.; . + .) | length > 0)`,
		`def f: f, .; f`,
	} {
		greedy.Update(ignoring(expression))
		// Filling memory takes processor time, so either limit may come first.
		if got := greedy.WaitCondition(api.ComparisonError, expression); !harness.HoldsAll(got, "more memory than the limit of 128 MiB") && !harness.HoldsAll(got, "did not end within 2s") {
			t.Errorf("the condition is %q", got)
		}
		greedy.WaitStatus(api.SyncUnknown)
		if grown := peakMemory(t, h) - before; grown > 128 {
			t.Fatalf("%s made the main process grow by %.0f MiB", expression, grown)
		}
	}
	modest.Patch("ConfigMap/a", "data: {value: edited}")
	if got := modest.Refresh().Status; got.Sync.Status != api.Synced || len(got.Conditions) > 0 {
		t.Errorf("the other app is %s, with %v", got.Sync.Status, got.Conditions)
	}
	greedy.Update(ignoring(".data.value"))
	greedy.WaitSynced()
}

func TestGreedyHealthScriptFailsOnlyItsObject(t *testing.T) {
	t.Parallel()
	h := harness.Start(t, harness.Options{Setup: harness.Settings(map[string]string{"resource.customizations.health.ConfigMap": `
		if obj.data.value == "greedy" then local all = string.rep("x", 1e11) end
		return {status = obj.data.value == "bad" and "Degraded" or "Healthy", message = "it is " .. tostring(obj.data.value)}`})})
	greedy, other := h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}), h.SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")})
	greedy.Patch("ConfigMap/a", "data: {value: greedy}")
	greedy.WaitCondition(api.ComparisonError, "health script", "more memory than the limit of 128 MiB")
	greedy.WaitHealth(api.HealthUnknown)

	// The script now runs beside the watch, and its verdicts must still arrive.
	other.Patch("ConfigMap/a", "data: {value: bad}")
	other.WaitHealth(api.Degraded)
	other.Patch("ConfigMap/a", "data: {value: '1'}")
	other.WaitSynced()
}

func TestFailedSparkHookFailsTheSync(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	defineOperatorKind(h, "sparkoperator.k8s.io", "v1beta2", "SparkApplication")
	const hook = "SparkApplication.sparkoperator.k8s.io/migrate"
	app := h.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1"), "hook.yaml": `apiVersion: sparkoperator.k8s.io/v1beta2
kind: SparkApplication
metadata: {name: migrate, annotations: {argocd.argoproj.io/hook: PreSync}}
spec: {type: Scala}`})
	wait := app.StartSync()
	app.WaitExists(hook)
	app.Patch(hook, `status: {applicationState: {state: FAILED, errorMessage: driver pod failed}}`, "status")
	if wantEnd(t, wait(), api.Failed, "driver pod failed"); app.Exists("ConfigMap/a") {
		t.Error("the sync went on after the hook had failed")
	}
}

func TestWaveWaitsForTheControllerToSeeTheChange(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	defineOperatorKind(h, "cert-manager.io", "v1", "Issuer")
	issuer := func(secret string) string {
		return "apiVersion: cert-manager.io/v1\nkind: Issuer\nmetadata: {name: ca}\nspec: {ca: {secretName: " + secret + "}}"
	}
	app := inFirstWave(h, issuer("old"))
	ready := func(generation int) {
		app.Patch("Issuer.cert-manager.io/ca", fmt.Sprintf(`status: {conditions: [{type: Ready, status: "True", observedGeneration: %d}]}`, generation), "status")
	}
	wait := app.StartSync()
	app.WaitCause("NoController", "Issuer ca")
	ready(1)
	wantEnd(t, wait(), api.Succeeded)

	app.Commit(harness.Files{"first.yaml": issuer("new"), "later.yaml": harness.ConfigMap("later", "2", harness.Wave(1))})
	wait = app.StartSync()
	if app.WaitMessage("Issuer ca", "has not seen generation 2"); app.Value("later") != "1" {
		t.Error("the next wave ran on the status of the old spec")
	}
	ready(2)
	wantEnd(t, wait(), api.Succeeded)
}

func TestNewAutoscalerWithoutMetrics(t *testing.T) {
	t.Parallel()
	h := harness.Shared(t)
	const autoscaler = "HorizontalPodAutoscaler/web"
	app := inFirstWave(h, `apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: web}
spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}`)
	report := func(active, reason string) {
		app.Patch(autoscaler, fmt.Sprintf(`status: {desiredReplicas: 1, conditions: [{type: AbleToScale, status: "True", reason: SucceededGetScale},
  {type: ScalingActive, status: %q, reason: %s, message: no metrics returned, lastTransitionTime: %q}]}`, active, reason, time.Now().UTC().Format(time.RFC3339)), "status")
	}
	wait := app.StartSync()
	app.WaitExists(autoscaler)
	report("False", "FailedGetResourceMetric")
	if op := app.WaitMessage("no metrics returned"); op.Phase != api.Running {
		t.Fatalf("the sync is %s: %s", op.Phase, op.Message)
	}
	app.WaitHealth(api.Progressing)
	app.WaitRecord("show the autoscaler's deadline", func(op *model.Operation) bool {
		return op.Wait != nil && !op.Wait.Deadline.IsZero() && time.Until(op.Wait.Deadline) <= 5*time.Minute
	})
	report("True", "ValidMetricFound")
	wantEnd(t, wait(), api.Succeeded)
}
