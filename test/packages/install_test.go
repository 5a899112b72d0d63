package packages

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// site is a cluster of a test's own, with the real kubectl and helm.
type site struct {
	*sandboxtest.Kube
	t       *testing.T
	cluster *sandbox.Cluster
}

// newSite's namespace admits only pods that meet the strictest standard.
func newSite(t *testing.T) site {
	t.Helper()
	for _, program := range []string{"kubectl", "helm", "bwrap"} {
		sandboxtest.Program(t, program)
	}
	buildRelease(t)
	cluster := sandboxtest.Private(t, sandbox.Options{})
	s := site{sandboxtest.Connect(t, cluster.Config).CreateNamespace("argocd"), t, cluster}
	s.Patch("Namespace/argocd", `{"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}}`)
	return s
}

func (s site) run(program string, args ...string) string {
	s.t.Helper()
	return run(s.t, top, []string{"KUBECONFIG=" + s.cluster.Kubeconfig, "HOME=" + s.t.TempDir()}, sandboxtest.Program(s.t, program), args...)
}

func valuesFlags(t *testing.T, values string) []string {
	t.Helper()
	file := filepath.Join(t.TempDir(), "values.yaml")
	scope.Check(t, os.WriteFile(file, []byte(values), 0o600))
	return []string{"--namespace", "argocd", "--set", "image.repository=" + imageName + ",image.tag=1", "--values", file}
}

func (s site) helm(verb, name, values string) string {
	s.t.Helper()
	return s.run("helm", append([]string{verb, name, "deploy/chart", "--wait", "--timeout", "2m"}, valuesFlags(s.t, values)...)...)
}

func TestKustomizeBaseRunsAnApp(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	s.run("kubectl", "apply", "-k", "deploy/base")
	deploy(t, runPod(t, s.cluster, "headway-0", "").Headway)
}

func TestChartRunsAnAppThenAPluginAndReplicas(t *testing.T) {
	t.Parallel()
	database := sandboxtest.Postgres(t).NewDatabase(t)
	s := newSite(t)
	notes := s.helm("install", "headway", "")
	first := runPod(t, s.cluster, "headway-0", "")
	app := deploy(t, first.Headway)
	if !strings.Contains(notes, "headway-0 -- headway admin initial-password") || !s.Exists("PersistentVolumeClaim/data-headway-0") {
		t.Errorf("there is no volume, or the notes are wrong:\n%s", notes)
	}
	first.SignIn("admin", strings.TrimSpace(first.exec("headway", "admin", "initial-password")))
	first.stop()

	s.run("kubectl", "-n", "argocd", "create", "secret", "generic", "database", "--from-literal", "url="+database)
	s.helm("upgrade", "headway", `
replicas: 2
database: {secretName: database}
plugins:
  fill:
    image: busybox
    env: [{name: WORD, value: filled}]
    spec:
      discover: {fileName: "*.tmpl"}
      generate: {command: [sh, -c, 'test ! -e /var/run/secrets && sed "s/@WORD@/$WORD/" *.tmpl']}`)
	s.run("kubectl", "-n", "argocd", "rollout", "status", "statefulset/headway")
	pods := []*pod{runPod(t, s.cluster, "headway-0", ""), runPod(t, s.cluster, "headway-1", "")}
	for _, p := range pods {
		p.Eventually("the plugin and both replicas", func() bool {
			return harness.HoldsAll(p.Admin().Get("/system"), "Plugin fill", "Replica 0", "Replica 1")
		})
	}
	if filled := pods[1].SyncedApp(harness.Files{"a.tmpl": harness.ConfigMap("a", "@WORD@")}, harness.AutoSync); filled.Value("a") != "filled" {
		t.Errorf("the plugin made %q", filled.Value("a"))
	}

	s.run("helm", "uninstall", "headway", "--namespace", "argocd", "--wait")
	if s.Exists("StatefulSet/headway") || !s.Exists("Application/"+app.Name) || app.Value("a") != "two" {
		t.Errorf("the uninstall left Headway, or took its app")
	}
}

func TestChartServesHTTPSWithNoVolumeAndDeploysOnlyWhereItIsBound(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	pair, err := s.cluster.Certificate("headway")
	scope.Check(t, err)
	s.Apply(fmt.Sprintf("{apiVersion: v1, kind: Secret, type: kubernetes.io/tls, metadata: {name: own}, stringData: {tls.crt: %q, tls.key: %q}}", pair.Cert, pair.Key))
	notes := s.helm("install", "headway", "{tlsSecretName: own, persistence: {enabled: false}, rbac: {deployEverywhere: false}}")
	if claims := s.List("PersistentVolumeClaim"); len(claims) > 0 || !strings.Contains(notes, "https://") {
		t.Errorf("there are %d volumes, and the notes are:\n%s", len(claims), notes)
	}
	p := runPod(t, s.cluster, "headway-0", "")

	// These are the steps of the notes, and of "Permissions" in the docs.
	shop := s.CreateNamespace("shop")
	s.run("kubectl", strings.Fields(strings.Replace(regexp.MustCompile(`-n NAMESPACE .*`).FindString(notes), "NAMESPACE", "shop", 1))...)
	s.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: local, labels: {argocd.argoproj.io/secret-type: cluster}},
  stringData: {name: in-cluster, server: "https://kubernetes.default.svc", namespaces: shop}}`)
	files := harness.Files{"a.yaml": harness.ConfigMap("a", "1")}
	app := p.SyncedApp(files, harness.AutoSync, func(app *api.Application) { app.Spec.Destination.Namespace = "shop" })
	if page := p.Admin().Get("/apps"); !shop.Exists("ConfigMap/a") || !strings.Contains(page, app.Name) {
		t.Errorf("the app is not deployed, or not shown:\n%s", page)
	}
	outside := p.NewApp(files, harness.AutoSync)
	if outside.WaitCondition("", "namespace", outside.Name); outside.Exists("ConfigMap/a") {
		t.Errorf("an app was deployed to a namespace with no binding")
	}
}

const operatorKind = `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %[2]s.monitoring.coreos.com}
spec:
  group: monitoring.coreos.com
  scope: Namespaced
  names: {kind: %[1]s, plural: %[2]s}
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]`

func TestChartObservesBesideArgoCD(t *testing.T) {
	t.Parallel()
	s := newSite(t)
	module := strings.TrimSpace(run(t, top, nil, "go", "list", "-m", "-f", "{{.Dir}}", "github.com/argoproj/argo-cd/v3"))
	s.run("kubectl", "apply", "--server-side", "-n", "argocd", "-f", filepath.Join(module, "manifests", "install.yaml"))
	s.Apply(harness.Documents(fmt.Sprintf(operatorKind, "ServiceMonitor", "servicemonitors"), fmt.Sprintf(operatorKind, "PrometheusRule", "prometheusrules")))
	s.run("kubectl", "wait", "--for", "condition=Established", "crd", "--all")

	// Helm refuses to take over an object that exists, so the install itself shows that no name clashes.
	s.helm("install", "argocd", `
observe: true
ingress: {enabled: true, host: tools.example.com, path: /cd/, tlsSecretName: tools}
metrics: {serviceMonitor: {enabled: true}, alertRules: {enabled: true}}`)
	own := labels.Set(s.Get("Pod/argocd-headway-0").GetLabels())
	for _, service := range s.List("Service") {
		selector, _, _ := unstructured.NestedStringMap(service.Object, "spec", "selector")
		if labels.SelectorFromSet(selector).Matches(own) != (service.GetName() == "argocd-headway") {
			t.Errorf("Service %s selects %v, and Headway's pod has %v", service.GetName(), selector, own)
		}
	}
	policies, err := s.Typed.NetworkingV1().NetworkPolicies("argocd").List(t.Context(), metav1.ListOptions{})
	scope.Check(t, err)
	for _, policy := range policies.Items {
		if labels.SelectorFromSet(policy.Spec.PodSelector.MatchLabels).Matches(own) {
			t.Errorf("NetworkPolicy %s covers Headway's pod", policy.Name)
		}
	}
	if rules := fmt.Sprint(s.Get("PrometheusRule/argocd-headway").Object["spec"]); !strings.Contains(rules, "{{ $labels.name }}") || strings.Contains(rules, "HeadwayHasNoWriter") {
		t.Errorf("an observer's alert rules are %s", rules)
	}

	p := runPod(t, s.cluster, "argocd-headway-0", "/cd")
	admin := p.SignIn("admin", strings.TrimSpace(p.exec("headway", "admin", "initial-password")))
	s.Apply("{apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: default}, spec: {sourceRepos: ['*'], destinations: [{server: '*', namespace: '*'}]}}")
	app := p.NewApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync)
	p.Eventually("the app to be compared", func() bool {
		resp := admin.Do(http.MethodGet, "/apps/"+app.Name, nil)
		return resp.Code == http.StatusOK && strings.Contains(resp.Body, string(api.OutOfSync))
	})
	if writes := p.Writes(0); len(writes) > 0 {
		t.Errorf("the observer tried to write:\n%s", writes)
	}
}

func renderChart(t *testing.T, values string) (string, error) {
	t.Helper()
	return try(t, top, []string{"KUBECONFIG=" + os.DevNull}, sandboxtest.Program(t, "helm"), append([]string{"template", "headway", "deploy/chart"}, valuesFlags(t, values)...)...)
}

func TestChartRefusesValuesThatCannotWork(t *testing.T) {
	t.Parallel()
	for values, says := range map[string]string{
		"replicas: 2": "database.secretName",
		"{replicas: 2, observe: true, database: {secretName: a}}": "observe",
		"ingress: {enabled: true}":                                "ingress.host",
		"ingress: {path: 'a b'}":                                  "/ingress/path",
		"replicaCount: 2":                                         "replicaCount",
		`observe: "false"`:                                        "/observe",
		"plugins: {fill: {image: busybox}}":                       "spec",
	} {
		if out, err := renderChart(t, values); err == nil || !strings.Contains(out, says) {
			t.Errorf("%s gave %v:\n%.500s", values, err, out)
		}
	}
	if out, err := try(t, top, nil, sandboxtest.Program(t, "helm"), "template", "deploy/chart"); err == nil || !strings.Contains(out, "make dist") {
		t.Errorf("with no image it gave %v:\n%.500s", err, out)
	}
}

func TestChartAndBaseGiveTheSamePermissions(t *testing.T) {
	t.Parallel()
	rulesOf := func(manifests string) map[string][]rbacv1.PolicyRule {
		rules := map[string][]rbacv1.PolicyRule{}
		for _, object := range sandboxtest.Parse(t, manifests) {
			if strings.HasSuffix(object.GetKind(), "Role") {
				var role rbacv1.Role
				scope.Check(t, runtime.DefaultUnstructuredConverter.FromUnstructured(object.Object, &role))
				rules[strings.Replace(role.Name, "-argocd", "", 1)] = role.Rules
			}
		}
		return rules
	}
	chart, err := renderChart(t, "")
	scope.Check(t, err)
	got, want := rulesOf(chart), rulesOf(run(t, top, nil, sandboxtest.Program(t, "kubectl"), "kustomize", "deploy/base"))
	if len(want) == 0 || !reflect.DeepEqual(got, want) {
		t.Errorf("the chart has\n%v\nand the base\n%v", got, want)
	}
}
