package diff

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/kube"
	. "headway/syncer/internal/kube/kubetest"
	"headway/syncer/internal/kube/manifest"
	"headway/syncer/model"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
)

func TestMain(m *testing.M) { sandboxtest.Main(m) }

// rig is an app and a namespace of the same name, in a cluster behind a fault proxy.
type rig struct {
	Bench
	in    Input
	proxy *faultproxy.Proxy
	// requests counts those that were sent for the app.
	requests atomic.Int64
	dir      string
}

// start takes the content of argocd-cm.
func start(t *testing.T, config map[string]string) *rig {
	t.Helper()
	shared := sandboxtest.Shared(t)
	r := &rig{Bench: NewBench(t, shared), dir: t.TempDir()}
	snapshot := settingsOf(config)
	proxy, via := sandboxtest.Proxy(t, shared.Config)
	c := Must(kube.New(kube.Config{
		Server: "https://test", REST: via, Namespaces: []string{r.Namespace}, ClusterResources: true,
		Settings: func() *settings.Snapshot { return snapshot }, Log: slog.New(slog.DiscardHandler),
		OnRequest: func(request kube.Request) {
			if request.App != "" {
				r.requests.Add(1)
			}
		},
	}))(t)
	var running sync.WaitGroup
	running.Go(func() { Check(t, c.Run(t.Context())) })
	t.Cleanup(running.Wait)
	r.proxy, r.in = proxy, Input{
		App: &api.Application{Spec: api.ApplicationSpec{Destination: api.Destination{Namespace: r.Namespace}, SyncPolicy: &api.SyncPolicy{}}},
		ID:  r.Namespace, View: c.Open(r.Namespace, func() {}), Access: kube.Access{Gate: func(model.Ref) error { return nil }},
		Cache: Must(OpenCache(r.dir))(t), Settings: snapshot, Guard: func(_ string, work func() error) error { return work() },
	}
	r.Until("the first contact", func() bool { return r.in.View.Connected(t.Context()) == nil })
	return r
}

func settingsOf(config map[string]string) *settings.Snapshot {
	return settings.Parse(settings.Input{ConfigMaps: []*corev1.ConfigMap{{ObjectMeta: metav1.ObjectMeta{Name: "argocd-cm"}, Data: config}}})
}

func parse(t *testing.T, texts ...string) []*manifest.Manifest {
	t.Helper()
	var manifests []*manifest.Manifest
	for _, text := range texts {
		manifests = append(manifests, Must(manifest.New(sandboxtest.Parse(t, "---\n"+text)[0], ""))(t))
	}
	return manifests
}

// declare sets the manifests, in which NS stands for the namespace, and compares.
func (r *rig) declare(texts ...string) *Result {
	r.Helper()
	r.in.Manifests = nil
	for _, text := range texts {
		r.in.Manifests = append(r.in.Manifests, parse(r.T, strings.ReplaceAll(text, "NS", r.Namespace))...)
	}
	return r.compare()
}

func (r *rig) compare() *Result {
	r.Helper()
	r.in.Previous = Must(Compare(r.Context(), r.in))(r.T)
	return r.in.Previous
}

// sync applies what the last comparison wants, as an operation does.
func (r *rig) sync() {
	r.Helper()
	for _, item := range r.in.Previous.Items {
		if item.Desired == nil {
			continue
		}
		m, options := item.Desired, r.in.options(item)
		if r.in.App.Spec.SyncPolicy.SyncOptions.Has("RespectIgnoreDifferences=true") {
			var err error
			m, options, err = Respect(r.Context(), r.in, item, options)
			Check(r.T, err)
		}
		Applied(r.in, item, Must(r.in.View.Writer(r.in.Access).Apply(r.Context(), m, options))(r.T))
	}
}

func (r *rig) synced(texts ...string) {
	r.Helper()
	r.declare(texts...)
	r.sync()
}

// edit patches an object by hand, and compares once the cache has seen that.
func (r *rig) edit(ref, patch string) *Result {
	r.Helper()
	r.Patch(ref, patch)
	obj := r.Get(ref)
	hash := r.in.View.Describe(obj).Hash
	r.Until("the cache to see the edit", func() bool { return r.in.View.Lookup(manifest.RefOf(obj)).Hash == hash })
	return r.compare()
}

// afresh compares with no cached verdict.
func (r *rig) afresh(readOnly bool) *Result {
	r.Helper()
	in := r.in
	in.Fresh, in.ReadOnly = true, readOnly
	return Must(Compare(r.Context(), in))(r.T)
}

func (r *rig) diff(item int) model.Diff {
	r.Helper()
	return Must(Describe(r.Context(), r.in, r.in.Previous.Items[item]))(r.T)
}

func (r *rig) saveCache() {
	ctx, cancel := context.WithCancel(r.Context())
	cancel()
	Check(r.T, r.in.Cache.Run(ctx))
}

func (r *rig) expectCondition(result *Result, kind api.ConditionType, parts ...string) {
	r.Helper()
	if !slices.ContainsFunc(result.Conditions, func(c api.Condition) bool {
		return c.Type == kind && !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(c.Message, part) })
	}) {
		r.Errorf("no %s with %q among %v", kind, parts, result.Conditions)
	}
}

func verdicts(result *Result) string {
	var words []string
	for _, item := range result.Items {
		word := item.Ref.Name + ":" + string(item.Status)
		if item.Hook {
			word += "hook"
		}
		if item.Prune {
			word += ",prune"
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

func paths(diff model.Diff) []string {
	var pointers []string
	for _, change := range diff.Changes {
		pointers = append(pointers, change.Path)
	}
	return pointers
}
