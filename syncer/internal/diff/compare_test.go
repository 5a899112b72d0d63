package diff

import (
	"errors"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"headway/syncer/api"
	"headway/syncer/internal/kube"
	. "headway/syncer/internal/kube/kubetest"
	"headway/syncer/model"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
)

func TestNoRequestUnlessSomethingChanged(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	result := r.declare(ConfigMap("a", "1"), Deployment("", ""))
	r.Expect("the new app", []any{result.Status, result.Health.Status, r.requests.Load()}, "[OutOfSync Missing 0]")
	r.sync()
	r.Until("the rollout", func() bool { return r.compare().Health.Status == api.Healthy })
	r.Expect("the synced app", []any{r.compare().Status, r.requests.Load()}, "[Synced 2]")

	result = r.edit("ConfigMap/a", "data: {value: '2'}")
	r.Expect("the verdicts", verdicts(result), "a:OutOfSync web:Synced")
	r.Expect("Checked", result.Items[0].Checked, true)
	sent := r.requests.Load()
	r.saveCache()
	r.in.Cache, r.in.Previous = Must(OpenCache(r.dir))(t), nil
	r.Expect("the verdicts after a restart", verdicts(r.compare()), "a:OutOfSync web:Synced")
	r.Expect("the requests after a restart", r.requests.Load()-sent, 0)

	file := filepath.Join(r.dir, cacheFile)
	damaged := strings.Replace(string(Must(os.ReadFile(file))(t)), "OutOfSync", "OutOfSink", 1)
	Check(t, os.WriteFile(file, []byte(damaged), 0o600))
	r.in.Cache = Must(OpenCache(r.dir))(t)
	r.Expect("the verdicts from a damaged cache", verdicts(r.compare()), "a:OutOfSync web:Synced")
}

func TestOtherSpellingsAreNoDrift(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.synced(
		Deployment("strategy: {}, paused: false,", `resources: {limits: {cpu: 1000m, memory: 1024Mi}, requests: {cpu: 0.5}}, args: [], command: null,
		  env: [{name: A, value: ""}], ports: [{containerPort: 53}, {containerPort: 53, protocol: UDP}],`),
		`{apiVersion: v1, kind: Service, metadata: {name: s, namespace: NS, annotations: {}, labels: {a: null}, creationTimestamp: null,
		  uid: foreign, resourceVersion: "1", managedFields: [{manager: other}]}, spec: {type: NodePort, ports: [{port: 80}, {port: 80}]}, status: {loadBalancer: {}}}`,
		"{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: YQ==}, stringData: {a: b, c: d}}",
		"{apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRole, metadata: {name: NS, namespace: NS}, rules: []}",
		`{apiVersion: autoscaling/v1, kind: HorizontalPodAutoscaler, metadata: {name: h}, spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: x}}}`,
	)
	r.edit("Deployment/web", "{metadata: {labels: {by: hand}}, spec: {minReadySeconds: 3}}")
	for _, local := range []bool{false, true} {
		result := r.afresh(local)
		r.Expect("the verdicts", verdicts(result), "web:Synced s:Synced s:Synced "+r.Namespace+":Synced h:Synced")
		r.Expect("the conditions", result.Conditions, "[]")
	}
}

func TestLocalComparisonFindsWhatTheDryRunFinds(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	const base = "args: [a, b], env: [{name: A, value: a}, {name: B, value: b}], resources: {limits: {cpu: 1}},"
	r.synced(Deployment("minReadySeconds: 3,", base))
	for _, c := range []struct{ spec, from, to, want string }{
		{"", "", "", "/spec/minReadySeconds"},
		{"minReadySeconds: 3,", "[a, b]", "[a]", Container + "/args/1"},
		{"minReadySeconds: 3,", "{name: A, value: a}, ", "", Container + "/env/0"},
		{"minReadySeconds: 3,", "value: b", "value: c", Container + "/env/1/value"},
		{"minReadySeconds: 3,", "cpu: 1", "cpu: 2", Container + "/resources/limits/cpu"},
	} {
		for _, r.in.ReadOnly = range []bool{false, true} {
			r.Expect("the status", r.declare(Deployment(c.spec, strings.Replace(base, c.from, c.to, 1))).Status, api.OutOfSync)
			diff := r.diff(0)
			r.Expect("the changes", paths(diff), []string{c.want})
			r.Expect("whether the diff says that it is local", strings.Contains(diff.Note, "without a dry run"), r.in.ReadOnly)
		}
	}
}

func TestNoDryRunToBeHad(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.synced(ConfigMap("a", "1"))
	r.in.App.Spec.SyncPolicy.SyncOptions = api.SyncOptions{"ServerSideApply=true"} // A merge that changes nothing needs no dry run.
	r.in.Access.Impersonate = "nobody"
	result := r.compare()
	r.Expect("the verdict", []any{result.Status, result.Items[0].Checked, result.Recheck.IsZero()}, "[Synced false false]")
	r.expectCondition(result, api.ComparisonWarning, "without a dry run", "cannot patch")
	r.Expect("the status after an edit", r.edit("ConfigMap/a", "data: {value: '2'}").Status, api.OutOfSync)

	r.in.Access.Impersonate = ""
	fault := r.proxy.Fail(faultproxy.Verb("patch"), http.StatusInternalServerError)
	r.expectCondition(r.compare(), api.ComparisonWarning, "without a dry run")
	fault.End()
	r.Until("the warning to clear by itself", func() bool { return len(r.compare().Conditions) == 0 })
}

func TestRejectedManifestIsOutOfSyncWithTheReason(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.synced(Deployment("", ""))
	result := r.declare(strings.ReplaceAll(Deployment("", ""), "app: web", "app: shop"))
	r.Expect("the verdict", []any{result.Status, kube.ReasonOf(result.Items[0].Rejected), result.Items[0].Checked}, "[OutOfSync Immutable false]")
	if diff := r.diff(0); !strings.Contains(diff.Note, "cannot change") || !strings.Contains(diff.After, "app: shop") {
		t.Errorf("the diff is %+v", diff)
	}
	r.edit("Deployment/web", "metadata: {annotations: {argocd.argoproj.io/sync-options: Force=true}}")
	r.Expect("the note with Force=true", r.diff(0).Note, "A sync recreates it, as it has Force=true and spec.selector.matchLabels.app cannot change.")
}

func TestWhatCountsAsExtraneous(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	const annotated = ", annotations: {argocd.argoproj.io/"
	r.synced(ConfigMap("a", "1"), ConfigMap("b"+annotated+"compare-options: IgnoreExtraneous}", "1"),
		ConfigMap("hook"+annotated+"hook: PreSync}", "1"), ConfigMap("skipped", "1"), ConfigMap("owned", "1"),
		"{apiVersion: v1, kind: Secret, metadata: {name: s}}")
	r.edit("ConfigMap/owned", "metadata: {ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: a, uid: "+string(r.UID("ConfigMap/a"))+"}]}")
	r.Apply("---\n" + ConfigMap("copy"+annotated+"tracking-id: '"+r.Namespace+":/ConfigMap:"+r.Namespace+"/a'}", "1"))
	r.Until("the copy", func() bool {
		return r.in.View.Lookup(model.Ref{Kind: "ConfigMap", Namespace: r.Namespace, Name: "copy"}) != nil
	})
	kept := []string{ConfigMap("a", "1"), ConfigMap("skipped"+annotated+"hook: Skip}", "2")}
	result := r.declare(kept...)
	r.Expect("the verdicts", verdicts(result), "a:Synced b:OutOfSync,prune hook:hook s:OutOfSync,prune")
	r.Expect("the status", result.Status, api.OutOfSync)
	r.Expect("the status with only an ignored one left", r.declare(append(kept, "{apiVersion: v1, kind: Secret, metadata: {name: s}}")...).Status, api.Synced)

	r.in.ID = "rival"
	result = r.declare(ConfigMap("a", "1"))
	r.Expect("the rival's verdict", []any{result.Items[0].Status, result.Items[0].SharedWith}, []any{api.OutOfSync, r.Namespace})
	r.expectCondition(result, api.SharedResourceWarning, "ConfigMap", r.Namespace)
}

func TestUnreadableKindPrunesNothingAndIsNotForgotten(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.in.App.Status.Resources = []api.ResourceStatus{{Kind: "Secret", Namespace: r.Namespace, Name: "s"}}
	r.Apply("---\n{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {argocd.argoproj.io/tracking-id: '" + r.Namespace + ":/Secret:" + r.Namespace + "/s'}}}")
	fault := r.proxy.Fail(faultproxy.Resource("secrets"), http.StatusForbidden)
	result := r.declare(ConfigMap("a", "1"))
	r.Expect("the result", []any{result.Status, verdicts(result), result.Partial != nil}, "[Unknown a:OutOfSync s:Unknown true]")
	r.expectCondition(result, api.ComparisonError, "cannot list", "Secret", r.Namespace)
	fault.End()
	r.Until("the Secret to be found by its tracking annotation", func() bool { return verdicts(r.declare()) == "s:OutOfSync,prune" && r.in.Previous.Partial == nil })
}

func TestManifestsThatCannotTakePart(t *testing.T) {
	t.Parallel()
	r := start(t, map[string]string{"resource.exclusions": "[{kinds: [Service]}]"})
	r.in.Permit = func(ref model.Ref) error {
		if ref.Kind == "Secret" {
			return errors.New("the project forbids Secrets")
		}
		return nil
	}
	result := r.declare(ConfigMap("a", "1"), ConfigMap("a, namespace: NS", "2"), "{apiVersion: v1, kind: Service, metadata: {name: x}}",
		"{apiVersion: v1, kind: Secret, metadata: {name: s}}", "{apiVersion: v1, kind: Pod, metadata: {name: t, annotations: {helm.sh/hook: test}}}",
		"{apiVersion: v1, kind: ConfigMap, metadata: {generateName: g-}}", ConfigMap("far, namespace: default", "1"))
	r.Expect("the verdicts", verdicts(result), "a:OutOfSync s:Unknown far:Unknown")
	r.Expect("the repeat that counts", result.Items[0].Desired.Object().Object["data"], "map[value:2]")
	r.expectCondition(result, api.RepeatedResourceWarning, "/a")
	r.expectCondition(result, api.ExcludedResourceWarning, "Service x")
	r.expectCondition(result, api.InvalidSpecError, "forbids Secrets")
	r.expectCondition(result, api.InvalidSpecError, "generateName")
	r.expectCondition(result, api.ComparisonError, "namespace default is not among")
	r.Expect("the diff of what is forbidden", r.diff(1).Before+r.diff(1).After, "")
	r.Expect("the requests for it", len(r.proxy.Seen(faultproxy.Resource("services")))+len(r.proxy.Seen(faultproxy.Path("/secrets/s"))), 0)

	r.in.App.Spec.Destination.Namespace = ""
	result = r.declare(ConfigMap("a", "1"))
	r.expectCondition(result, api.InvalidSpecError, "has no namespace")
	r.Expect("the code of Partial", model.CodeOf(result.Partial), model.Invalid)
}

func TestTrackingMethods(t *testing.T) {
	t.Parallel()
	for method, want := range map[string]string{
		"annotation":       "absent map[argocd.argoproj.io/installation-id:east argocd.argoproj.io/tracking-id:NS:/ConfigMap:NS/a]",
		"label":            "map[team/app:NS] map[argocd.argoproj.io/installation-id:east]",
		"annotation+label": "map[team/app:NS] map[argocd.argoproj.io/installation-id:east argocd.argoproj.io/tracking-id:NS:/ConfigMap:NS/a]",
	} {
		t.Run(method, func(t *testing.T) {
			t.Parallel()
			r := start(t, map[string]string{"application.resourceTrackingMethod": method, "application.instanceLabelKey": "team/app", "installationID": "east"})
			r.synced(ConfigMap("a", "1"))
			r.Patch("ConfigMap/a", "metadata: {annotations: {"+kube.LastApplied+": null}}")
			r.Expect("the marks", r.Field("ConfigMap/a", "/metadata/labels")+" "+r.Field("ConfigMap/a", "/metadata/annotations"), strings.ReplaceAll(want, "NS", r.Namespace))
			r.Expect("what the app owns", verdicts(r.declare()), "a:OutOfSync,prune")
			r.Expect("what it owns of another installation's", verdicts(r.edit("ConfigMap/a", "metadata: {annotations: {argocd.argoproj.io/installation-id: west}}")), "")
		})
	}
}

func TestNewKindTakesItsScopeFromItsCRD(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	result := r.declare(`{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.NS.test},
	  spec: {group: NS.test, scope: Cluster, names: {kind: Widget, plural: widgets}}}`, "{apiVersion: NS.test/v1, kind: Widget, metadata: {name: w}}")
	r.Expect("the widget", []any{result.Items[1].Ref, result.Items[1].Status, result.Conditions}, "[Widget w OutOfSync []]")
	r.Expect("the marks of the CRD", result.Items[0].Desired.Annotations, "map[]")
}

func TestManagedNamespaceMetadata(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	metadata := &api.NamespaceMetadata{Labels: map[string]string{"team": "shop"}}
	r.in.App.Spec.SyncPolicy.ManagedNamespaceMetadata = metadata
	r.Expect("the status without CreateNamespace", r.declare().Status, api.Synced)
	r.synced("{apiVersion: v1, kind: Namespace, metadata: {name: NS}}")
	r.in.App.Spec.SyncPolicy.SyncOptions = api.SyncOptions{"CreateNamespace=true"}
	result := r.declare()
	r.Expect("the result, which prunes no namespace", []any{result.Status, len(result.Items)}, "[OutOfSync 0]")
	r.Expect("the labels to apply", Namespace(r.in.App).Object().GetLabels(), "map[team:shop]")
	r.in.App.Status.OperationState = &api.OperationState{SyncResult: &api.SyncResult{ManagedNamespaceMetadata: metadata}}
	r.Expect("the status after a sync", r.declare().Status, api.Synced)
}

func TestWebhookAdditionsCountOnlyOnRequest(t *testing.T) {
	t.Parallel()
	r := start(t, nil)
	r.synced(ConfigMap("a", "1"))
	startStampingWebhook(r, sandboxtest.Shared(t))
	r.in.App.Annotations = map[string]string{api.AnnotationCompareOptions: "ServerSideDiff=true,IncludeMutationWebhook=true"}
	r.Until("the stamp to count", func() bool { return r.afresh(false).Status == api.OutOfSync })
	r.in.App.Annotations = nil
	r.Expect("the status by default", r.afresh(false).Status, api.Synced)
	r.Expect("the status of a real change", r.declare(ConfigMap("a", "2")).Status, api.OutOfSync)
}
