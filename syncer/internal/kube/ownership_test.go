package kube

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	. "headway/syncer/internal/kube/kubetest"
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

func serverSide(manager string) func(*rig, string) {
	return func(r *rig, text string) {
		obj := r.manifest(text).Object()
		Must(r.Resource(obj.GetKind()).Apply(r.Context(), obj.GetName(), obj, metav1.ApplyOptions{FieldManager: manager, Force: true}))(r.T)
	}
}

// unrecorded leaves an object as a create with no record does.
func unrecorded(manager string) func(*rig, string) {
	return func(r *rig, text string) {
		obj := r.manifest(text).Object()
		Must(r.Resource(obj.GetKind()).Create(r.Context(), obj, metav1.CreateOptions{FieldManager: manager}))(r.T)
	}
}

func TestFieldDroppedAfterAdoptionGoes(t *testing.T) {
	t.Parallel()
	const env = Container + "/env"
	both := Deployment("minReadySeconds: 5,", "env: [{name: A, value: a}, {name: B, value: b}], readinessProbe: {httpGet: {port: 80}},")
	both = strings.Replace(both, "spec: {containers", "spec: {nodeSelector: {type: a, zone: b}, containers", 1)
	one := strings.Replace(Deployment("", "env: [{name: A, value: a}],"), "spec: {containers", "spec: {nodeSelector: {zone: b}, containers", 1)
	for name, leave := range map[string]func(*rig, string){
		"Argo CD, client-side":           clientSide(argoManager),
		"Argo CD, server-side":           serverSide(argoManager),
		"the first release":              serverSide(applyManager),
		"the first release, by a create": unrecorded(replaceManager),
		"no managedFields": func(r *rig, text string) {
			clientSide(argoManager)(r, text)
			r.Until("the controller to be done", func() bool {
				return r.Field("Deployment/web", "/status/conditions/1/reason") == "NewReplicaSetAvailable"
			})
			r.Patch("Deployment/web", "metadata: {managedFields: [{}]}")
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inBothModes(t, func(r *rig) {
				leave(r, both)
				r.Patch("Deployment/web", "{metadata: {labels: {by: hand}}, spec: {paused: true}}")
				r.Expect("the preview of the same manifest", FieldOf(r.previewed(both), "/spec"), r.Field("Deployment/web", "/spec"))
				preview := r.previewed(one)
				r.Expect("the writes of the previews", r.realWrites(), 0)

				r.Expect("the spec", FieldOf(r.sync(one).Object, "/spec"), FieldOf(preview, "/spec"))
				for pointer, want := range map[string]string{
					env: "[map[name:A value:a]]", Container + "/readinessProbe": "absent", "/spec/minReadySeconds": "absent",
					"/spec/template/spec/nodeSelector": "map[zone:b]", "/metadata/labels/by": "hand", "/spec/paused": "true",
				} {
					r.Expect(pointer, r.Field("Deployment/web", pointer), want)
				}
			})
		})
	}
}

func TestAdoptionAndChangeInOneSync(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(r *rig) {
		clientSide(argoManager)(r, service("ports: [{name: http, port: 80}]"))
		address, changed := r.Field("Service/web", "/spec/clusterIP"), service("ports: [{name: http, port: 81}]")
		r.previewed(changed)
		r.Expect("the ports", FieldOf(r.sync(changed).Object, "/spec/ports"), "[map[name:http port:81 protocol:TCP targetPort:81]]")
		r.Expect("the address", r.Field("Service/web", "/spec/clusterIP"), address)

		clientSide(argoManager)(r, job("name: j", "job:1"))
		r.Expect("the action", r.sync(job("name: j", "job:1")).Action, Unchanged)

		for name, leave := range map[string]func(*rig, string){"client": clientSide(argoManager), "server": serverSide(argoManager)} {
			secret := "{apiVersion: v1, kind: Secret, metadata: {name: " + name + "}, "
			leave(r, secret+"stringData: {a: a, b: b}}")
			r.Expect("the data", FieldOf(r.sync(secret+"data: {a: YQ==}}").Object, "/data"), "map[a:YQ==]")
		}
	})
}

func TestServerSideApplyRemovesOnlyWhatGitDeclared(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	r.options.ServerSide = true
	obj := r.object(Deployment("minReadySeconds: 5,", "env: [{name: A, value: a}, {name: B, value: b}],"))
	setMetadata(obj, "annotations", LastApplied, string(encode(obj.Object)))
	Must(r.Resource("Deployment").Create(t.Context(), obj, metav1.CreateOptions{FieldManager: "kubectl-client-side-apply"}))(t)
	const partial = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web}, spec: {paused: true%s}}"
	r.sync(fmt.Sprintf(partial, ", template: {spec: {containers: [{name: web, env: [{name: B, value: b}]}]}}"))
	r.sync(fmt.Sprintf(partial, ""))
	r.Expect("what is left", []string{r.Field("Deployment/web", Container+"/env"), r.Field("Deployment/web", "/spec/minReadySeconds")}, "[[map[name:A value:a]] 5]")
}

func TestHandBack(t *testing.T) {
	t.Parallel()
	both := Deployment("", "env: [{name: A, value: a}, {name: B, value: b}],")
	t.Run("to server-side apply", func(t *testing.T) {
		t.Parallel()
		r := start(t, setup{})
		r.options.ServerSide = true
		Check(t, r.writer.HandBack(t.Context(), r.sync(both).Live.Ref, true))
		serverSide(argoManager)(r, Deployment("", "env: [{name: A, value: a}],"))
		r.Expect("the variables", r.Field("Deployment/web", Container+"/env"), "[map[name:A value:a]]")
		r.Expect("the managers", r.managers("Deployment/web"), "[argocd-controller/Apply]")
	})
	t.Run("to client-side apply", func(t *testing.T) {
		t.Parallel()
		inBothModes(t, func(r *rig) {
			ref := r.sync(both).Live.Ref
			Must(r.writer.Patch(r.Context(), ref, types.MergePatchType, []byte(`{"metadata":{"labels":{"by":"hand"}}}`)))(r.T)
			Check(r.T, r.writer.HandBack(r.Context(), ref, false))
			r.Expect("the record", strings.TrimSpace(r.Get("Deployment/web").GetAnnotations()[LastApplied]), string(r.manifest(both).JSON))
			r.Expect("the managers", r.managers("Deployment/web"), "[argocd-controller/Update headway-action/Update]")
			r.sync(Deployment("", ""))
			r.Expect("the variables after a second adoption", r.Field("Deployment/web", Container+"/env"), "absent")
		})
	})
}
