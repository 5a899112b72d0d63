package kube

import (
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	. "headway/syncer/internal/kube/kubetest"
	"headway/syncer/model"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
)

func TestApplyWritesOnlyWhatChanges(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	for _, step := range []struct {
		value string
		want  Action
	}{{"1", Created}, {"1", Unchanged}, {"2", Configured}} {
		r.Expect("the action", r.sync(ConfigMap("a", step.value)).Action, step.want)
	}
	r.Expect("the number of writes", r.realWrites(), 2)
	r.Expect("the number of reads, none of them for the new object", len(r.proxy.Seen(faultproxy.Verb("get").And(faultproxy.Path("/configmaps/a")))), 2)
}

func TestCallThatWasTurnedAwayIsSentAgain(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	for _, code := range []int{http.StatusUnauthorized, http.StatusTooManyRequests} {
		fault := r.proxy.FailNext(faultproxy.Verb("create", "patch"), code, 2)
		r.sync(ConfigMap("a", fmt.Sprint(code)))
		r.Expect("the calls turned away", fault.Hits(), 2)
	}
}

func TestNothingIsWrittenPastTheGate(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	r.Apply("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a, finalizers: [test/hold]}}")
	live, m, ctx := r.sync(ConfigMap("a", "1")).Live, r.manifest(ConfigMap("a", "2")), t.Context()
	before, refusal := r.realWrites(), errors.New("not the leader")
	w := r.view.Writer(Access{Gate: func(model.Ref) error { return refusal }})
	second := func(_ *Result, err error) error { return err }
	for verb, err := range map[string]error{
		"Apply":            second(w.Apply(ctx, m, Options{})),
		"Create":           second(w.Create(ctx, m, Options{})),
		"Replace":          second(w.Replace(ctx, m, Options{})),
		"Patch":            second(w.Patch(ctx, m.Ref, "application/merge-patch+json", []byte("{}"))),
		"Delete":           w.Delete(ctx, m.Ref, live.UID, metav1.DeletePropagationBackground),
		"ForceDelete":      w.ForceDelete(ctx, m.Ref, live.UID),
		"RemoveFinalizers": w.RemoveFinalizers(ctx, m.Ref, live.UID),
		"HandBack":         w.HandBack(ctx, m.Ref, false),
	} {
		if !errors.Is(err, refusal) {
			t.Errorf("%s returned %v, want the gate's error", verb, err)
		}
	}
	for _, err := range []error{second(r.preview.Apply(ctx, m, Options{})), second(r.preview.Create(ctx, m, Options{})), second(r.preview.Replace(ctx, m, Options{}))} {
		Check(t, err)
	}
	configMaps := Must(r.cluster.find(m.GroupVersionKind()))(t)
	for _, ungated := range []call{{method: http.MethodDelete, query: map[string][]string{"dryRun": {"All"}}}, {method: http.MethodPatch}, {method: http.MethodPut}} {
		ungated.resource, ungated.namespace, ungated.name = configMaps, r.Namespace, "a"
		if _, err := readObject(ctx, r.cluster, ungated); !errors.Is(err, errDryRunWrite) {
			t.Errorf("an ungated %s returned %v", ungated.method, err)
		}
	}
	r.Expect("the number of writes", r.realWrites(), before)
}

func TestImmutableChangeNamesItsField(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	r.installWidgets()
	const (
		frozen = "{apiVersion: v1, kind: ConfigMap, metadata: {name: frozen}, immutable: true, data: {a: %s}}"
		secret = "{apiVersion: v1, kind: Secret, metadata: {name: s}, type: %s}"
	)
	for _, c := range []struct{ before, after, message string }{
		{statefulSet("1Gi"), statefulSet("2Gi"), "spec.volumeClaimTemplates[0].spec.resources.requests.storage cannot change"},
		{job("name: j", "job:1"), job("name: j", "job:2"), "spec.template.spec.containers[0].image cannot change"},
		{Deployment("", ""), strings.ReplaceAll(Deployment("", ""), "app: web", "app: shop"), "spec.selector.matchLabels.app cannot change"},
		{fmt.Sprintf(frozen, "one"), fmt.Sprintf(frozen, "two"), "data.a cannot change"},
		{fmt.Sprintf(secret, "one"), fmt.Sprintf(secret, "two"), "type cannot change"},
		{service("ports: [{port: 80}]"), service("clusterIP: None, ports: [{port: 80}]"), "spec.clusterIP"},
		{widget("colour: red"), widget("colour: blue"), "paint dries"},
	} {
		version := r.sync(c.before).Live.Hash
		writes := r.realWrites()
		_, err := r.preview.Apply(t.Context(), r.manifest(c.after), Options{})
		if message := r.rejection(err, Immutable).Message; !strings.Contains(message, c.message) || len(message) > 200 {
			t.Errorf("the message is %q, want a short one with %q", message, c.message)
		}
		r.Expect("the writes of a dry run", r.realWrites()-writes, 0)
		_, err = r.writer.Apply(t.Context(), r.manifest(c.after), Options{})
		ref := r.rejection(err, Immutable).Ref
		r.Expect("the content of "+ref.String(), r.view.Describe(Must(r.view.Get(t.Context(), ref))(t)).Hash, version)
		Must(r.preview.Create(t.Context(), r.manifest(c.after), Options{}))(t)
	}
}

func TestRejectionsAreToldApart(t *testing.T) {
	t.Parallel()
	r := start(t, setup{config: func(c *Config) { c.Namespaces = nil }})
	r.sync(service("ports: [{port: 80}]"))
	nodePort := FieldOf(r.sync(strings.Replace(service("type: NodePort, ports: [{port: 80}]"), "web", "node", 1)).Object, "/spec/ports/0/nodePort")
	ending := r.NewNamespace()
	ending.Apply("---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: a, finalizers: [test/hold]}}")
	r.Delete("Namespace/" + ending.Namespace)
	defer ending.Patch("ConfigMap/a", "metadata: {finalizers: null}")
	r.Apply("---\n{apiVersion: v1, kind: ResourceQuota, metadata: {name: q}, spec: {hard: {secrets: 0}}}")
	r.Until("the quota to count", func() bool { return r.Field("ResourceQuota/q", "/status/used/secrets") == "0" })
	const pod = "{apiVersion: v1, kind: Pod, metadata: {name: p}, spec: {%s, containers: [{name: p, image: p}]}}"
	for _, c := range []struct {
		manifest string
		reason   Reason
		message  string
	}{
		{service("ports: []"), Invalid, "spec.ports"},
		{strings.Replace(Deployment("", ""), "replicas: 0", "replicas: -1", 1), Invalid, "spec.replicas"},
		{Deployment("paused: maybe,", ""), Invalid, "spec.paused"},
		{Deployment("", "resources: {limits: {cpu: lots}},"), Invalid, "quantities"},
		{ConfigMap("a/b", "1"), Invalid, "metadata.name"},
		{ConfigMap("a, namespace: NS-absent", "1"), MissingNamespace, "not found"},
		{ConfigMap("b, namespace: "+ending.Namespace, "1"), Terminating, "being terminated"},
		{widget(""), MissingKind, "CRD"},
		{"{apiVersion: batch/v1beta1, kind: CronJob, metadata: {name: c}}", MissingKind, "Use batch/v1"},
		{fmt.Sprintf(pod, "serviceAccountName: absent"), MissingDependency, "absent"},
		{fmt.Sprintf(pod, "priorityClassName: absent"), MissingDependency, "absent"},
		{fmt.Sprintf(pod, "runtimeClassName: absent"), MissingDependency, "absent"},
		{"{apiVersion: v1, kind: Secret, metadata: {name: s}}", Quota, "exceeded quota"},
		{strings.Replace(service("type: NodePort, ports: [{port: 80, nodePort: "+nodePort+"}]"), "web", "twin", 1), Allocated, "already allocated"},
	} {
		var err error
		r.Until(c.manifest+" to be refused", func() bool { // Admission reads from caches.
			_, err = r.preview.Apply(t.Context(), r.manifest(c.manifest), Options{})
			return err != nil && !ReasonOf(err).Transient()
		})
		if ReasonOf(err) != c.reason || !strings.Contains(err.Error(), c.message) {
			t.Errorf("%s\ngave %q (%s), want %s with %q", c.manifest, err, ReasonOf(err), c.reason, c.message)
		}
	}
}

func TestAdmissionAndRightsAreToldApart(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	const selector = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: NS}}"
	for _, text := range []string{
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingWebhookConfiguration, metadata: {name: NS}, webhooks: [{name: dead.test.example,
		  sideEffects: None, admissionReviewVersions: [v1], clientConfig: {service: {namespace: NS, name: absent}}, ` + selector + `,
		  rules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [secrets]}]}]}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicy, metadata: {name: NS}, spec: {validations: [{expression: "false"}],
		  matchConstraints: {` + selector + `, resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [services]}]}}}`,
		`{apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: NS}, spec: {policyName: NS, validationActions: [Deny]}}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: binder},
		  rules: [{apiGroups: [rbac.authorization.k8s.io], resources: [rolebindings], verbs: [create, patch]}]}`,
		`{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: binder}, roleRef: {kind: Role, name: binder}, subjects: [{kind: User, name: NS}]}`,
	} {
		obj := r.ApplyObject(r.object(text))
		defer r.Delete(obj.GetKind() + "/" + obj.GetName())
	}
	tenant := r.view.Previewer(Access{Impersonate: r.Namespace})
	for _, c := range []struct {
		as       *Previewer
		manifest string
		reason   Reason
	}{
		{r.preview, "{apiVersion: v1, kind: Secret, metadata: {name: s}}", WebhookDown},
		{r.preview, service("ports: [{port: 80}]"), Denied},
		{tenant, ConfigMap("a", "1"), Forbidden},
		{tenant, "{apiVersion: rbac.authorization.k8s.io/v1, kind: RoleBinding, metadata: {name: b}, roleRef: {kind: Role, name: absent}}", MissingDependency},
		{r.preview, ConfigMap("a, namespace: default", "1"), Forbidden},
	} {
		r.Until(c.manifest+" to be refused as "+string(c.reason), func() bool {
			_, err := c.as.Apply(t.Context(), r.manifest(c.manifest), Options{})
			return ReasonOf(err) == c.reason
		})
	}
}

// inBothModes runs a test with a three-way merge, and with server-side apply.
func inBothModes(t *testing.T, test func(*rig)) {
	t.Helper()
	for name, serverSide := range map[string]bool{"client-side": false, "server-side": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, setup{})
			r.options.ServerSide = serverSide
			test(r)
		})
	}
}

func TestClashesAreRemoved(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct{ before, edit, after, ref, pointer, want string }{
		"a defaulted rollingUpdate": {
			before: Deployment("", ""), after: Deployment("strategy: {type: Recreate},", ""),
			ref: "Deployment/web", pointer: "/spec/strategy", want: "map[type:Recreate]",
		},
		"a StatefulSet's rollingUpdate": {
			before: statefulSet("1Gi"), after: strings.Replace(statefulSet("1Gi"), "replicas: 0", "replicas: 0, updateStrategy: {type: OnDelete}", 1),
			ref: "StatefulSet/db", pointer: "/spec/updateStrategy", want: "map[type:OnDelete]",
		},
		"a port changed by hand": {
			before: service("ports: [{name: http, port: 80}]"), after: service("ports: [{name: http, port: 80}]"),
			edit: "spec: {ports: [{name: http, port: 81}, {name: theirs, port: 90}]}",
			ref:  "Service/web", pointer: "/spec/ports", want: "[map[name:http port:80 protocol:TCP targetPort:80] map[name:theirs port:90 protocol:TCP targetPort:90]]",
		},
		"a value turned into valueFrom": {
			before: Deployment("", "env: [{name: A, value: a}],"), after: Deployment("", "env: [{name: A, value: a}],"),
			edit: `spec: {template: {spec: {containers: [{name: web, image: "web:1", env: [{name: A, valueFrom: {fieldRef: {fieldPath: metadata.name}}}, {name: THEIRS}]}]}}}`,
			ref:  "Deployment/web", pointer: Container + "/env", want: "[map[name:A value:a] map[name:THEIRS]]",
		},
		"a probe of another type": {
			before: Deployment("", "readinessProbe: {httpGet: {port: 80}},"), after: Deployment("", "readinessProbe: {httpGet: {port: 80}},"),
			edit: `spec: {template: {spec: {containers: [{name: web, image: "web:1", readinessProbe: {exec: {command: [ok]}}}]}}}`,
			ref:  "Deployment/web", pointer: Container + "/readinessProbe/exec", want: "absent",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			inBothModes(t, func(r *rig) {
				uid := r.sync(c.before).Live.UID
				if c.edit != "" {
					r.Patch(c.ref, c.edit)
				}
				writes := r.realWrites()
				r.Expect("the preview", FieldOf(r.previewed(c.after), c.pointer), c.want)
				r.Expect("the writes of the preview", r.realWrites()-writes, 0)
				r.sync(c.after)
				r.Expect(c.pointer, r.Field(c.ref, c.pointer), c.want)
				r.Expect("the UID", r.UID(c.ref), uid)
			})
		})
	}
}

func TestManifestsThatOnlyClientSideApplyTakes(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(r *rig) {
		r.options.SkipValidation = true
		r.sync(Deployment("colour: red,", "shade: {of: blue}, ports: [{containerPort: 80, door: front}],"))
		r.Expect("the port", r.Field("Deployment/web", Container+"/ports/0/containerPort"), 80)

		r.sync(Deployment("", "ports: [{name: http, containerPort: 80}, {name: metrics, containerPort: 80}],"))
		r.Expect("the second name", r.Field("Deployment/web", Container+"/ports/1/name"), "metrics")
		r.sync(Deployment("", "ports: [{name: http, containerPort: 80}],"))
		r.Expect("the ports", r.Field("Deployment/web", Container+"/ports"), "[map[containerPort:80 name:http protocol:TCP]]")

		r.installWidgets()
		r.sync(widget("size: 1, weight: 2, values: {off-by-null: true}"))
		r.Expect("the spec", FieldOf(r.sync(widget("size: null, values: {off-by-null: null}")).Object, "/spec"), "map[values:map[off-by-null:<nil>]]")
	})
}

func TestOnePortForTwoProtocols(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(r *rig) {
		const tcp, udp = "{name: tcp, port: 53}", "{name: udp, port: 53, protocol: UDP}"
		const liveTCP, liveUDP = "map[name:tcp port:53 protocol:TCP targetPort:53]", "map[name:udp port:53 protocol:UDP targetPort:53]"
		for _, step := range [][2]string{{tcp, liveTCP}, {tcp + ", " + udp, liveTCP + " " + liveUDP}, {udp, liveUDP}} {
			r.Expect("the ports", FieldOf(r.sync(service("ports: ["+step[0]+"]")).Object, "/spec/ports"), "["+step[1]+"]")
		}
	})
}

func TestANullRemovesAFieldOnce(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	r.sync("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}}")
	for _, want := range []string{"absent", "map[filled:in]"} {
		r.Patch("ConfigMap/a", "data: {filled: in}")
		r.Expect("the data", FieldOf(r.sync("{apiVersion: v1, kind: ConfigMap, metadata: {name: a}, data: null}").Object, "/data"), want)
	}
}

func TestOthersFinalizersStay(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	r.installWidgets()
	for ref, text := range map[string]string{"Widget." + r.Namespace + ".test/w": widget("size: 1"), "Service/web": service("ports: [{port: 80}]")} {
		declared := strings.Replace(text, "metadata: {", "metadata: {finalizers: [test/git], ", 1)
		r.sync(declared)
		r.Patch(ref, "metadata: {finalizers: [test/git, test/operator]}")
		r.Expect("the action", r.sync(declared).Action, Unchanged)
		r.Expect("the finalizers", r.sync(text).Object.GetFinalizers(), "[test/operator]")
		r.Patch(ref, "metadata: {finalizers: null}")
	}
}

func TestObjectsTooLargeForTheirRecord(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	var keys strings.Builder
	for i := range 1100 {
		fmt.Fprintf(&keys, "%s%d: v, ", strings.Repeat("k", 240), i)
	}
	for name, bulk := range map[string]string{"long": "big: " + strings.Repeat("x", 300<<10) + ", ", "many": keys.String()} {
		const configMap = "{apiVersion: v1, kind: ConfigMap, metadata: {name: %s}, data: {%s}}"
		for _, data := range []string{"first: a", bulk + "second: b", bulk + "third: c", "fourth: d"} {
			want := r.object(fmt.Sprintf(configMap, name, data)).Object["data"]
			if got := r.sync(fmt.Sprintf(configMap, name, data)).Object.Object["data"]; !reflect.DeepEqual(got, want) {
				t.Errorf("the data of %s is not that of its manifest, which ends in %s", name, data[len(data)-8:])
			}
		}
	}
}

func TestTheRecordOfASecretHoldsNoValue(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	const marker = "bWFya2Vy"
	record := r.sync("{apiVersion: v1, kind: Secret, metadata: {name: s, annotations: {a: " + marker + "}, data: {a: " + marker + "}}, Data: " + marker +
		", data: {a: " + marker + ", b: " + marker + "}}").Object.GetAnnotations()[LastApplied]
	if record == "" || strings.Contains(record, marker) {
		t.Errorf("the record is %q", record)
	}
	r.Expect("the data", FieldOf(r.sync("{apiVersion: v1, kind: Secret, metadata: {name: s}, data: {a: YQ==}}").Object, "/data"), "map[a:YQ==]")
}

func TestAFaultInsideAStrategyIsNotTakenForAClash(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	r.installWidgets()
	r.sync(widget("size: 1"))
	_, err := r.preview.Apply(t.Context(), r.manifest(widget("strategy: {type: Recreate, pause: -1}")), Options{})
	r.Expect("the fields at fault", r.rejection(err, Invalid).Fields, "[spec.strategy.pause]")
}

func TestErrorsHoldNoSecretValue(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	const marker = "73514629"
	encoded := base64.StdEncoding.EncodeToString([]byte(marker))
	r.sync("{apiVersion: v1, kind: Secret, metadata: {name: frozen}, immutable: true, data: {a: " + encoded + "}}")
	for _, content := range []string{
		"metadata: {name: s}, stringData: {a: " + marker + "}", "metadata: {name: s}, data: {a: " + marker + "}",
		"metadata: {name: s}, data: x" + marker, "metadata: {name: s}, data: [x" + marker + "]", "metadata: {name: s}, data: {a: {b: x" + marker + "}}",
		"metadata: {name: s}, data: {a: '!" + marker + "'}", "metadata: {name: s}, stringData: {a: [" + marker + "]}",
		"metadata: {name: s}, type: kubernetes.io/dockerconfigjson, data: {.dockerconfigjson: " + encoded + "}",
		"metadata: {name: frozen}, immutable: true, data: {a: YQ==}", "metadata: {name: frozen}, immutable: true, data: {b: '!'}",
	} {
		m := r.manifest("{apiVersion: v1, kind: Secret, " + content + "}")
		_, applyErr := r.writer.Apply(t.Context(), m, Options{})
		_, replaceErr := r.writer.Replace(t.Context(), m, Options{})
		for _, err := range []error{applyErr, replaceErr} {
			text := fmt.Sprintf("%v %+v", err, statusOf(err))
			if reason := ReasonOf(err); (reason != Invalid && reason != Immutable) || strings.Contains(text, marker) || strings.Contains(text, encoded) {
				t.Errorf("%s gave %s: %s", content, reason, text)
			}
		}
	}
}

func TestCreateAndReplaceLeaveFieldsRemovable(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	Must(r.writer.Create(t.Context(), r.manifest(Deployment("", "env: [{name: A}],")), Options{}))(t)
	_, err := r.writer.Create(t.Context(), r.manifest(Deployment("", "")), Options{})
	r.Expect("the sort", ReasonOf(err), Exists)
	r.Patch("Deployment/web", "metadata: {labels: {by: hand}}")
	r.Expect("the action", Must(r.writer.Replace(t.Context(), r.manifest(Deployment("", "env: [{name: B}],")), Options{}))(t).Action, Replaced)
	r.Expect("the labels", r.Field("Deployment/web", "/metadata/labels"), "absent")
	r.sync(Deployment("", ""))
	r.Expect("the variables", r.Field("Deployment/web", Container+"/env"), "absent")

	Must(r.writer.Replace(t.Context(), r.manifest(statefulSet("1Gi")), Options{}))(t)
	_, err = r.writer.Replace(t.Context(), r.manifest(statefulSet("2Gi")), Options{})
	r.Expect("the sort", ReasonOf(err), Immutable)

	hook := r.manifest(job("generateName: migrate-, annotations: {argocd.argoproj.io/hook: PreSync}", "job:1")).Object()
	Rename(hook, "migrate-1")
	r.Expect("the app of a renamed hook", r.view.Describe(r.ApplyObject(hook)).App, r.Namespace)
}

func TestDeleteTakesOnlyTheObjectThatWasMeant(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	old := r.sync(ConfigMap("a", "1")).Live
	r.Delete("ConfigMap/a")
	now := r.sync("{apiVersion: v1, kind: ConfigMap, metadata: {name: a, finalizers: [test/one, test/two]}}").Live
	Check(t, r.writer.Delete(t.Context(), old.Ref, old.UID, metav1.DeletePropagationBackground))
	Check(t, r.writer.RemoveFinalizers(t.Context(), old.Ref, old.UID))
	r.Expect("the deletion time", r.Get("ConfigMap/a").GetDeletionTimestamp(), nil)
	if r.writer.Delete(t.Context(), old.Ref, "", metav1.DeletePropagationBackground) == nil {
		t.Error("a delete with no UID was sent")
	}

	Check(t, r.writer.Delete(t.Context(), now.Ref, now.UID, metav1.DeletePropagationBackground))
	r.Expect("Deleting", r.view.Lookup(now.Ref).Deleting, true)
	_, err := r.writer.Create(t.Context(), r.manifest(ConfigMap("a", "1")), Options{})
	r.Expect("the sort", ReasonOf(err), Terminating)
	Check(t, r.writer.RemoveFinalizers(t.Context(), now.Ref, now.UID, "test/one"))
	r.Expect("the finalizers", r.Get("ConfigMap/a").GetFinalizers(), "[test/two]")
	Check(t, r.writer.RemoveFinalizers(t.Context(), now.Ref, now.UID))
	r.WaitGone("ConfigMap/a")
	Check(t, r.writer.ForceDelete(t.Context(), now.Ref, now.UID))
	Check(t, r.writer.ForceDelete(t.Context(), r.ref("Widget."+sandboxtest.UniqueName(t)+".test", "w"), now.UID))
}
