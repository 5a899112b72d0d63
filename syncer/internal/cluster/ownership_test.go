package cluster

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// clientSide leaves an object as a client-side apply does.
func clientSide(manager string) func(*rig, string) {
	return func(r *rig, text string) {
		m := r.manifest(text)
		obj := m.Object()
		setMetadata(obj, "annotations", LastApplied, string(m.JSON))
		must(r.Resource(obj.GetKind()).Create(r.Context(), obj, metav1.CreateOptions{FieldManager: manager}))(r.T)
	}
}

func serverSide(r *rig, text string) {
	obj := r.manifest(text).Object()
	must(r.Resource(obj.GetKind()).Apply(r.Context(), obj.GetName(), obj, metav1.ApplyOptions{FieldManager: argoManager, Force: true}))(r.T)
}

func TestFieldDroppedAfterAdoptionGoes(t *testing.T) {
	t.Parallel()
	const env = container + "/env"
	both, one := deployment("minReadySeconds: 5,", "env: [{name: A, value: a}, {name: B, value: b}],"), deployment("", "env: [{name: A, value: a}],")
	for name, leave := range map[string]func(*rig, string){
		"Argo CD, client-side": clientSide(argoManager),
		"Argo CD, server-side": serverSide,
		"kubectl":              clientSide(kubectlManager),
		"no managedFields": func(r *rig, text string) {
			clientSide(kubectlManager)(r, text)
			r.until("the controller to be done", func() bool {
				return r.field("Deployment/web", "/status/conditions/1/reason") == "NewReplicaSetAvailable"
			})
			r.Patch("Deployment/web", "metadata: {managedFields: [{}]}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, setup{})
			leave(r, both)
			r.Patch("Deployment/web", "metadata: {labels: {by: hand}}")
			template := r.field("Deployment/web", "/spec")
			r.expect("the preview of the same manifest", fieldOf(must(r.preview.Apply(t.Context(), r.manifest(both), Options{}))(t).Object, "/spec"), template)
			preview := must(r.preview.Apply(t.Context(), r.manifest(one), Options{}))(t).Object
			r.expect("the previewed variables", fieldOf(preview, env), "[map[name:A value:a]]")
			r.expect("the previewed minReadySeconds", fieldOf(preview, "/spec/minReadySeconds"), "absent")
			r.expect("the writes of the previews", r.realWrites(), 0)

			r.sync(both)
			r.expect("the spec after adoption", r.field("Deployment/web", "/spec"), template)
			r.sync(one)
			r.expect("the spec", r.field("Deployment/web", "/spec"), fieldOf(preview, "/spec"))
			r.expect("the label", r.field("Deployment/web", "/metadata/labels/by"), "hand")
		})
	}
}

func TestAdoptionAndChangeInOneSync(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	clientSide(argoManager)(r, service("ports: [{name: http, port: 80}]"))
	address, changed := r.field("Service/web", "/spec/clusterIP"), service("ports: [{name: http, port: 81}]")
	must(r.preview.Apply(t.Context(), r.manifest(changed), Options{}))(t)
	r.expect("the ports", fieldOf(r.sync(changed).Object, "/spec/ports"), "[map[name:http port:81 protocol:TCP targetPort:81]]")
	r.expect("the address", r.field("Service/web", "/spec/clusterIP"), address)

	clientSide(argoManager)(r, job("name: j", "job:1"))
	r.sync(job("name: j", "job:1"))
	r.expect("the managers", r.managers("Job/j"), "[headway/Apply]")

	serverSide(r, "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: a, b: b}}")
	r.expect("the data", fieldOf(r.sync("{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: YQ==}}").Object, "/data"), "map[a:YQ==]")

	clientSide(kubectlManager)(r, configMap("left", "1"))
	must(r.writer.Apply(t.Context(), r.manifest("{apiVersion: v1, kind: ConfigMap, metadata: {name: left}}"), Options{SkipMigration: true}))(t)
	r.expect("a field of kubectl's with migration off", r.field("ConfigMap/left", "/data/value"), 1)
}

func TestHandBack(t *testing.T) {
	t.Parallel()
	both := deployment("", "env: [{name: A, value: a}, {name: B, value: b}],")
	t.Run("to server-side apply", func(t *testing.T) {
		t.Parallel()
		r := start(t, setup{})
		check(t, r.writer.HandBack(t.Context(), r.sync(both).Live.Ref, true))
		serverSide(r, deployment("", "env: [{name: A, value: a}],"))
		r.expect("the variables", r.field("Deployment/web", container+"/env"), "[map[name:A value:a]]")
		r.expect("the managers", r.managers("Deployment/web"), "[argocd-controller/Apply]")
	})
	t.Run("to client-side apply", func(t *testing.T) {
		t.Parallel()
		r := start(t, setup{})
		ref := r.sync(both).Live.Ref
		must(r.writer.Patch(t.Context(), ref, types.MergePatchType, []byte(`{"metadata":{"labels":{"by":"hand"}}}`)))(t)
		check(t, r.writer.HandBack(t.Context(), ref, false))
		r.expect("the record", strings.TrimSpace(r.Get("Deployment/web").GetAnnotations()[LastApplied]), string(r.manifest(both).JSON))
		r.expect("the managers", r.managers("Deployment/web"), "[argocd-controller/Update headway-action/Update]")
		r.sync(deployment("", ""))
		r.expect("the variables after a second adoption", r.field("Deployment/web", container+"/env"), "absent")
	})
}
