package kube

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/config/settings"
	. "headway/syncer/internal/kube/kubetest"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

var allowed = Access{Gate: func(model.Ref) error { return nil }}

// rig is a cluster behind a fault proxy, with a namespace and an app of the same name.
type rig struct {
	Bench
	proxy    *faultproxy.Proxy
	cluster  *Cluster
	view     *View
	writer   *Writer
	preview  *Previewer
	options  Options
	settings atomic.Pointer[settings.Snapshot]
	notified atomic.Int64
	log      logBuffer
	stop     func()
}

type setup struct {
	sandbox *sandbox.Cluster
	// user has only the permissions that the test grants. The default is an admin.
	user   string
	config func(*Config)
	timing func(*timing)
}

func start(t *testing.T, s setup) *rig {
	t.Helper()
	if s.sandbox == nil {
		s.sandbox = sandboxtest.Shared(t)
	}
	r := &rig{Bench: NewBench(t, s.sandbox)}
	r.settings.Store(settings.Parse(settings.Input{}))
	config := Config{
		Server: "https://test", REST: s.sandbox.Config, Namespaces: []string{r.Namespace}, ClusterResources: true,
		Settings: r.settings.Load, Log: slog.New(slog.NewTextHandler(&r.log, nil)),
	}
	if s.user != "" {
		config.REST = s.sandbox.User(s.user)
	}
	r.proxy, config.REST = sandboxtest.Proxy(t, config.REST)
	if s.config != nil {
		s.config(&config)
	}
	r.cluster = Must(New(config))(t)
	r.cluster.timing.maxPause, r.cluster.timing.steady, r.cluster.timing.probe = 300*time.Millisecond, time.Second, time.Minute
	if s.timing != nil {
		s.timing(&r.cluster.timing)
	}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	running.Go(func() { Check(t, r.cluster.Run(ctx)) })
	r.stop = func() { cancel(); running.Wait() }
	t.Cleanup(r.stop)
	r.view = r.cluster.Open(r.Namespace, func() { r.notified.Add(1) })
	r.writer, r.preview = r.view.Writer(allowed), r.view.Previewer(Access{})
	r.Until("the first contact", func() bool { return r.view.Connected(ctx) == nil })
	return r
}

// object parses a manifest, in which NS stands for the namespace.
func (r *rig) object(text string) *unstructured.Unstructured {
	r.Helper()
	obj := sandboxtest.Parse(r.T, "---\n"+strings.ReplaceAll(text, "NS", r.Namespace))[0]
	if namespaced, known := r.view.Namespaced(obj.GroupVersionKind().GroupKind()); obj.GetNamespace() == "" && (namespaced || !known) {
		obj.SetNamespace(r.Namespace)
	}
	return obj
}

func (r *rig) manifest(text string) *manifest.Manifest {
	r.Helper()
	obj := r.object(text)
	Check(r.T, SetTracking(obj, r.settings.Load().Tracking, r.Namespace, r.Namespace))
	return Must(manifest.New(obj, ""))(r.T)
}

// sync watches and applies, as a sync does.
func (r *rig) sync(text string) *Result {
	r.Helper()
	m := r.manifest(text)
	r.watch(m.Ref)
	return Must(r.writer.Apply(r.Context(), m, r.options))(r.T)
}

func (r *rig) previewed(text string) *unstructured.Unstructured {
	r.Helper()
	m := r.manifest(text)
	r.watch(m.Ref)
	return Must(r.preview.Apply(r.Context(), m, r.options))(r.T).Object
}

func (r *rig) watch(refs ...model.Ref) {
	r.Helper()
	Check(r.T, r.view.Watch(r.Context(), refs))
}

func (r *rig) ref(kind, name string) model.Ref {
	kind, group, _ := strings.Cut(kind, ".")
	return model.Ref{Group: group, Kind: kind, Namespace: r.Namespace, Name: name}
}

func (r *rig) rejection(err error, want Reason) *Rejection {
	r.Helper()
	rejection, ok := errors.AsType[*Rejection](err)
	if !ok || rejection.Reason != want {
		r.Fatalf("got %q (%s), want a rejection of the sort %s", err, ReasonOf(err), want)
	}
	return rejection
}

func (r *rig) realWrites() int {
	return len(r.proxy.Seen(func(req faultproxy.Request) bool { return req.Method != http.MethodGet && !req.DryRun }))
}

func (r *rig) managers(ref string) []string {
	var names []string
	for _, entry := range r.Get(ref).GetManagedFields() {
		if entry.Subresource == "" {
			names = append(names, entry.Manager+"/"+string(entry.Operation))
		}
	}
	slices.Sort(names)
	return names
}

func (r *rig) watchStatus(kind string) model.Watch {
	watches := r.cluster.Status().Watches
	if i := slices.IndexFunc(watches, func(w model.Watch) bool { return w.Kind == kind }); i >= 0 {
		return watches[i]
	}
	return model.Watch{}
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (b *logBuffer) Write(line []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(line)
}

func (b *logBuffer) count(text string) int {
	b.mu.Lock()
	defer b.mu.Unlock()
	return strings.Count(b.text.String(), text)
}

func service(spec string) string {
	return "{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {" + spec + "}}"
}

func job(metadata, image string) string {
	return `{apiVersion: batch/v1, kind: Job, metadata: {` + metadata + `}, spec: {suspend: true,
  template: {spec: {restartPolicy: Never, containers: [{name: job, image: "` + image + `"}]}}}}`
}

func statefulSet(size string) string {
	return `{apiVersion: apps/v1, kind: StatefulSet, metadata: {name: db}, spec: {replicas: 0, serviceName: db, selector: {matchLabels: {app: db}},
  template: {metadata: {labels: {app: db}}, spec: {containers: [{name: db, image: "db:` + size + `"}]}},
  volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: ` + size + `}}}}]}}`
}

const widgetCRD = `{apiVersion: apiextensions.k8s.io/v1, kind: CustomResourceDefinition, metadata: {name: widgets.NS.test},
  spec: {group: NS.test, scope: Namespaced, names: {kind: Widget, plural: widgets}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {spec: {type: object, properties: {
    size: {type: integer}, values: {type: object, x-kubernetes-preserve-unknown-fields: true},
    strategy: {type: object, properties: {type: {type: string}, pause: {type: integer, minimum: 0}}},
    colour: {type: string, x-kubernetes-validations: [{rule: self == oldSelf, message: paint dries}]}}}}}}}]}}`

func widget(spec string) string {
	return "{apiVersion: NS.test/v1, kind: Widget, metadata: {name: w}, spec: {" + spec + "}}"
}

func (r *rig) installWidgets() {
	r.Helper()
	r.ApplyObject(r.object(widgetCRD))
	r.Until("widgets to be served", func() bool {
		_, err := r.preview.Apply(r.Context(), r.manifest(widget("")), Options{})
		return err == nil
	})
}
