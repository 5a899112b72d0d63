package cluster

import (
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	. "headway/syncer/internal/cluster/clustertest"
)

// clientSide leaves an object as a client-side apply does.
func clientSide(manager string) func(*rig, string) {
	return func(r *rig, text string) {
		m := r.manifest(text)
		obj := m.Object()
		setMetadata(obj, "annotations", LastApplied, string(m.JSON))
		Must(r.Resource(obj.GetKind()).Create(r.Context(), obj, metav1.CreateOptions{FieldManager: manager}))(r.T)
	}
}

func serverSide(r *rig, text string) {
	obj := r.manifest(text).Object()
	Must(r.Resource(obj.GetKind()).Apply(r.Context(), obj.GetName(), obj, metav1.ApplyOptions{FieldManager: argoManager, Force: true}))(r.T)
}

func TestFieldDroppedAfterAdoptionGoes(t *testing.T) {
	t.Parallel()
	const env = Container + "/env"
	both, one := Deployment("minReadySeconds: 5,", "env: [{name: A, value: a}, {name: B, value: b}],"), Deployment("", "env: [{name: A, value: a}],")
	for name, leave := range map[string]func(*rig, string){
		"Argo CD, client-side": clientSide(argoManager),
		"Argo CD, server-side": serverSide,
		"kubectl":              clientSide(kubectlManager),
		"no managedFields": func(r *rig, text string) {
			clientSide(kubectlManager)(r, text)
			r.Until("the controller to be done", func() bool {
				return r.Field("Deployment/web", "/status/conditions/1/reason") == "NewReplicaSetAvailable"
			})
			r.Patch("Deployment/web", "metadata: {managedFields: [{}]}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, setup{})
			leave(r, both)
			r.Patch("Deployment/web", "metadata: {labels: {by: hand}}")
			template := r.Field("Deployment/web", "/spec")
			r.Expect("the preview of the same manifest", FieldOf(Must(r.preview.Apply(t.Context(), r.manifest(both), Options{}))(t).Object, "/spec"), template)
			preview := Must(r.preview.Apply(t.Context(), r.manifest(one), Options{}))(t).Object
			r.Expect("the previewed variables", FieldOf(preview, env), "[map[name:A value:a]]")
			r.Expect("the previewed minReadySeconds", FieldOf(preview, "/spec/minReadySeconds"), "absent")
			r.Expect("the writes of the previews", r.realWrites(), 0)

			r.sync(both)
			r.Expect("the spec after adoption", r.Field("Deployment/web", "/spec"), template)
			r.sync(one)
			r.Expect("the spec", r.Field("Deployment/web", "/spec"), FieldOf(preview, "/spec"))
			r.Expect("the label", r.Field("Deployment/web", "/metadata/labels/by"), "hand")
		})
	}
}

func TestAdoptionAndChangeInOneSync(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	clientSide(argoManager)(r, service("ports: [{name: http, port: 80}]"))
	address, changed := r.Field("Service/web", "/spec/clusterIP"), service("ports: [{name: http, port: 81}]")
	Must(r.preview.Apply(t.Context(), r.manifest(changed), Options{}))(t)
	r.Expect("the ports", FieldOf(r.sync(changed).Object, "/spec/ports"), "[map[name:http port:81 protocol:TCP targetPort:81]]")
	r.Expect("the address", r.Field("Service/web", "/spec/clusterIP"), address)

	clientSide(argoManager)(r, job("name: j", "job:1"))
	r.sync(job("name: j", "job:1"))
	r.Expect("the managers", r.managers("Job/j"), "[headway/Apply]")

	serverSide(r, "{apiVersion: v1, kind: Secret, metadata: {name: s}, stringData: {a: a, b: b}}")
	r.Expect("the data", FieldOf(r.sync("{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: YQ==}}").Object, "/data"), "map[a:YQ==]")

	clientSide(kubectlManager)(r, ConfigMap("left", "1"))
	Must(r.writer.Apply(t.Context(), r.manifest("{apiVersion: v1, kind: ConfigMap, metadata: {name: left}}"), Options{SkipMigration: true}))(t)
	r.Expect("a field of kubectl's with migration off", r.Field("ConfigMap/left", "/data/value"), 1)
}

func TestHandBack(t *testing.T) {
	t.Parallel()
	both := Deployment("", "env: [{name: A, value: a}, {name: B, value: b}],")
	t.Run("to server-side apply", func(t *testing.T) {
		t.Parallel()
		r := start(t, setup{})
		Check(t, r.writer.HandBack(t.Context(), r.sync(both).Live.Ref, true))
		serverSide(r, Deployment("", "env: [{name: A, value: a}],"))
		r.Expect("the variables", r.Field("Deployment/web", Container+"/env"), "[map[name:A value:a]]")
		r.Expect("the managers", r.managers("Deployment/web"), "[argocd-controller/Apply]")
	})
	t.Run("to client-side apply", func(t *testing.T) {
		t.Parallel()
		r := start(t, setup{})
		ref := r.sync(both).Live.Ref
		Must(r.writer.Patch(t.Context(), ref, types.MergePatchType, []byte(`{"metadata":{"labels":{"by":"hand"}}}`)))(t)
		Check(t, r.writer.HandBack(t.Context(), ref, false))
		r.Expect("the record", strings.TrimSpace(r.Get("Deployment/web").GetAnnotations()[LastApplied]), string(r.manifest(both).JSON))
		r.Expect("the managers", r.managers("Deployment/web"), "[argocd-controller/Update headway-action/Update]")
		r.sync(Deployment("", ""))
		r.Expect("the variables after a second adoption", r.Field("Deployment/web", Container+"/env"), "absent")
	})
}
