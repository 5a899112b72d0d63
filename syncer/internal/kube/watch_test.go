package kube

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"headway/syncer/internal/config/settings"
	. "headway/syncer/internal/kube/kubetest"
	"headway/syncer/model"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
)

// edit changes a ConfigMap behind the cluster's back, and returns a test for the cache having caught up.
func (r *rig) edit(name, value string) (seen func() bool) {
	r.Patch("ConfigMap/"+name, fmt.Sprintf("data: {value: %q}", value))
	version := r.Get("ConfigMap/" + name).GetResourceVersion()
	return func() bool {
		entry := r.view.Lookup(r.ref("ConfigMap", name))
		return entry != nil && entry.ResourceVersion == version
	}
}

func (r *rig) awaitWatch(resource string) {
	r.Until("a watch of "+resource, func() bool { return r.proxy.Open(faultproxy.Watches(resource)) > 0 })
}

func TestOwnWritesShowWhileTheWatchLags(t *testing.T) {
	t.Parallel()
	r := start(t, setup{timing: func(t *timing) { t.echo = time.Hour }})
	old := r.sync(ConfigMap("old", "1")).Live
	r.Until("the watch to report it", func() bool { return r.watchStatus("ConfigMap").Objects >= 2 })
	r.proxy.DropEvents(faultproxy.Watches("configmaps"), nil)
	r.sync(ConfigMap("new", "1"))
	written := r.sync(ConfigMap("new", "2")).Live
	Check(t, r.writer.Delete(t.Context(), old.Ref, old.UID, metav1.DeletePropagationBackground))
	r.Expect("the entry", r.view.Lookup(written.Ref), written)
	r.Expect("the deleted entry", r.view.Lookup(old.Ref), nil)
	r.Expect("what is tracked", r.view.Tracked(), []*Entry{written})
}

func TestLostEventsAreNoticedByTheNextWrite(t *testing.T) {
	t.Parallel()
	r := start(t, setup{timing: func(t *timing) { t.echo = 200 * time.Millisecond }})
	r.sync(ConfigMap("a", "1"))
	r.proxy.DropEvents(faultproxy.Watches("configmaps"), nil)
	seen := r.edit("a", "2")
	r.sync(ConfigMap("b", "1"))
	r.Until("the lost change", seen)
}

func TestWatchMendsItself(t *testing.T) {
	t.Parallel()
	watches := faultproxy.Watches("configmaps")
	failing := func(code int) func(*rig) {
		return func(r *rig) {
			r.proxy.FailNext(faultproxy.Resource("configmaps"), code, 4)
			r.proxy.Break(watches)
		}
	}
	for name, fault := range map[string]func(*rig){
		"silence": func(r *rig) { r.Until("a watch to silence", func() bool { return r.proxy.Silence(watches) > 0 }) },
		"a cut":   func(r *rig) { r.proxy.Break(watches) },
		"401":     failing(http.StatusUnauthorized), "403": failing(http.StatusForbidden), "410": failing(http.StatusGone),
		"429": failing(http.StatusTooManyRequests), "500": failing(http.StatusInternalServerError),
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := start(t, setup{timing: func(t *timing) { t.watch, t.overdue = 2*time.Second, 2*time.Second }})
			ref := r.sync(ConfigMap("a", "1")).Live.Ref
			r.awaitWatch("configmaps")
			fault(r)
			r.Until("the change", r.edit("a", "2"))
			r.Until("the fault to clear", func() bool {
				unreadable, lagging := r.view.Trouble(ref)
				return unreadable == nil && lagging == nil && r.watchStatus("ConfigMap").Error == ""
			})
		})
	}
}

func TestKindFailsAlone(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	a, secret := r.sync(ConfigMap("a", "1")).Live.Ref, r.ref("Secret", "s")
	r.proxy.Fail(faultproxy.Watches("configmaps"), http.StatusInternalServerError)
	r.proxy.Fail(faultproxy.Resource("secrets"), http.StatusInternalServerError)
	r.watch(secret)
	if unreadable, _ := r.view.Trouble(secret); unreadable == nil || !strings.Contains(unreadable.Error(), "Secret objects in namespace "+r.Namespace) {
		t.Errorf("the trouble with Secrets is %v", unreadable)
	}
	r.Until("the watch to be named", func() bool { _, lagging := r.view.Trouble(a); return lagging != nil })
	r.Until("a change to arrive by a list", r.edit("a", "2"))
	unreadable, _ := r.view.Trouble(a)
	r.Expect("what keeps ConfigMaps from being read", unreadable, nil)
	r.sync(service("ports: [{port: 80}]"))
	r.Expect("the cluster's error", r.cluster.Status().Error, "")
	r.Expect("the log lines", r.log.count("watch is failing"), 2)
}

func TestHungCallsHoldUpOnlyTheirOwn(t *testing.T) {
	t.Parallel()
	r := start(t, setup{config: func(c *Config) { c.Namespaces = nil }, timing: func(t *timing) { t.call = time.Hour }})
	hung := r.proxy.Hang(func(req faultproxy.Request) bool { return req.Namespace == "hung" || req.Resource == "secrets" })
	ctx, cancel := context.WithCancel(t.Context())
	var calls sync.WaitGroup
	for i := range 100 {
		for _, text := range []string{ConfigMap("a, namespace: hung", "1"), fmt.Sprintf("{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: n%d}}", i)} {
			m := r.manifest(text)
			calls.Go(func() { _, _ = r.preview.Apply(ctx, m, Options{}) })
		}
	}
	r.Until("the lanes to fill", func() bool { return hung.Hits() == perNamespace+perKind })
	Must(r.writer.Apply(ctx, r.manifest(ConfigMap("a", "1")), Options{}))(t)
	r.Expect("the calls in flight", hung.Hits(), perNamespace+perKind)
	cancel()
	calls.Wait()
	r.Expect("the lanes left", len(r.cluster.lanes.open), 0)
}

func TestCallsFailAtOnceWhileTheClusterIsDown(t *testing.T) {
	t.Parallel()
	r := start(t, setup{timing: func(t *timing) { t.probe, t.probeEvery, t.call = 3*time.Second, 200*time.Millisecond, time.Hour }})
	m := r.manifest(ConfigMap("a", "1"))
	r.sync(ConfigMap("a", "1"))
	logged, hang := r.log.count("cluster is unreachable"), r.proxy.Hang(faultproxy.All)
	_, inFlight := r.writer.Apply(t.Context(), m, Options{})
	sent := len(r.proxy.Seen(faultproxy.Verb("patch")))
	_, later := r.writer.Apply(t.Context(), m, Options{})
	_, _, capabilities := r.cluster.Capabilities(t.Context())
	for _, err := range []error{inFlight, later, capabilities, r.view.Watch(t.Context(), []model.Ref{m.Ref})} {
		if fault, ok := errors.AsType[*model.Fault](err); !ok || fault.Subject != "cluster https://test" {
			t.Errorf("got %v, want the cluster's fault", err)
		}
	}
	r.Expect("the calls sent", len(r.proxy.Seen(faultproxy.Verb("patch"))), sent)
	r.Until("the status to show it", func() bool { return r.cluster.Status().Error != "" })
	r.Expect("the log lines", r.log.count("cluster is unreachable")-logged, 1)
	seen, notified := r.edit("a", "2"), r.notified.Load()
	hang.End()
	r.Until("the change, and word of it", func() bool { return seen() && r.notified.Load() > notified })
}

func TestKindThatComesAndGoes(t *testing.T) {
	t.Parallel()
	r := start(t, setup{timing: func(t *timing) { t.probeEvery = 300 * time.Millisecond }})
	ref := r.manifest(widget("")).Ref
	served := func() bool {
		_, versions, err := r.cluster.Capabilities(t.Context())
		return err == nil && slices.Contains(versions, ref.Group+"/v1") && slices.Contains(versions, ref.Group+"/v1/Widget")
	}
	r.watch(ref)
	unreadable, _ := r.view.Trouble(ref)
	r.Expect("the trouble with an unknown kind", unreadable, nil)
	for range 2 {
		r.installWidgets()
		r.ApplyObject(r.object(widget("size: 1")))
		r.Until("the widget", func() bool { return served() && r.view.Lookup(ref) != nil })
		r.ApplyObject(r.object(strings.Replace(widgetCRD, "size:", "weight: {type: integer}, size:", 1)))
		version := r.ApplyObject(r.object(widget("size: 2"))).GetResourceVersion()
		r.Until("a change after the schema's", func() bool { return r.view.Lookup(ref).ResourceVersion == version })
		r.Delete("CustomResourceDefinition/widgets." + ref.Group)
		r.Until("the kind to go", func() bool { return !served() && r.view.Lookup(ref) == nil && r.watchStatus("Widget").Error == "" })
	}
}

func TestRestartAndDeadAggregatedAPI(t *testing.T) {
	t.Parallel()
	private := sandboxtest.Private(t, sandbox.Options{Bare: true})
	r := start(t, setup{sandbox: private, timing: func(t *timing) { t.probeEvery = 200 * time.Millisecond }})
	r.installWidgets()
	ref := r.sync(widget("size: 1")).Live.Ref
	r.sync(ConfigMap("a", "1"))
	r.ApplyObject(r.object(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.dead.test}, spec: {group: dead.test,
	  version: v1, groupPriorityMinimum: 1, versionPriority: 1, insecureSkipTLSVerify: true, service: {namespace: NS, name: absent}}}`))
	r.Until("the dead API to be named", func() bool {
		_, err := r.view.Get(t.Context(), r.ref("Thing.dead.test", "x"))
		return err != nil && strings.Contains(err.Error(), "API dead.test")
	})
	Check(t, private.StopAPIServer())
	r.Until("the cluster to be down", func() bool { return r.cluster.Status().Error != "" })
	restarted := make(chan error)
	go func() { restarted <- private.StartAPIServer(t.Context()) }()
	r.Until("the restart", func() bool {
		if r.view.Lookup(ref) == nil {
			t.Error("a custom resource looked absent during the restart")
		}
		select {
		case err := <-restarted:
			Check(t, err)
			return true
		default:
			return false
		}
	})
	r.Until("a change after the restart", r.edit("a", "2"))
}

func TestTreeAndMarks(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	web := r.sync(strings.Replace(Deployment("", ""), "replicas: 0", "replicas: 1", 1)).Live
	r.Until("the pod under the ReplicaSet under the Deployment", func() bool {
		sets := r.view.Children(web.UID)
		return len(sets) == 1 && len(r.view.ChildRefs(sets[0].UID)) == 1 && r.view.Lookup(web.Ref).Health.Status == "Healthy"
	})
	r.Expect("the hash after changes of status", r.view.Lookup(web.Ref).Hash, web.Hash)
	r.Expect("the number of tracked objects", len(r.view.Tracked()), 1) // The ReplicaSet has a copy of the mark.
	pod := r.view.ChildRefs(r.view.Children(web.UID)[0].UID)[0]
	r.Until("its events", func() bool { return len(Must(r.view.Events(t.Context(), pod))(t)) > 0 })
	Check(t, Must(r.view.Logs(t.Context(), model.LogRequest{Pod: pod, TailLines: 1}))(t).Close())

	r.settings.Store(settings.Parse(settings.Input{ConfigMaps: []*corev1.ConfigMap{{
		ObjectMeta: metav1.ObjectMeta{Name: "argocd-cm"}, Data: map[string]string{"application.resourceTrackingMethod": "label"},
	}}}))
	r.cluster.SettingsChanged()
	r.watch(web.Ref, r.ref("Endpoints", ""))
	r.Expect("what is tracked under another method", r.view.Tracked(), "[]")
	r.sync(service("selector: {app: web}, ports: [{port: 80}]"))
	r.Until("the Endpoints", func() bool { return r.view.Lookup(r.ref("Endpoints", "web")) != nil })
	r.Expect("the number of objects tracked by label", len(r.view.Tracked()), 1) // The Endpoints have a copy of the label.
}

func TestUndeclaredObjectsAreKeptSmall(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	hash := r.view.Describe(r.ApplyObject(r.object(ConfigMap("theirs", "1")))).Hash
	r.watch(r.ref("ConfigMap", "ours"))
	r.cluster.mu.RLock()
	r.Expect("the whole entries", len(r.cluster.index.byUID), 0)
	r.cluster.mu.RUnlock()
	if !slices.ContainsFunc(r.view.InNamespace(r.Namespace), func(e *Entry) bool { return e.Ref.Name == "theirs" }) {
		t.Error("the object is not listed in its namespace")
	}
	r.watch(r.ref("ConfigMap", "theirs"))
	r.Expect("the hash once it is declared", r.view.Lookup(r.ref("ConfigMap", "theirs")).Hash, hash)
}

func TestAViewOfAWholeKindHearsOfObjectsOfNoApp(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	r.watch(r.ref("Secret", ""))
	for _, change := range []func(){
		func() { r.Apply("---\n{apiVersion: v1, kind: Secret, metadata: {name: stray}}") },
		func() { r.Delete("Secret/stray") },
	} {
		notified := r.notified.Load()
		change()
		r.Until("word of it", func() bool { return r.notified.Load() > notified })
	}
}

func TestPodsSeenBeforeTheirAppJoinItsTree(t *testing.T) {
	t.Parallel()
	r := start(t, setup{config: func(c *Config) { c.Namespaces = nil }})
	web := r.ApplyObject(r.object(strings.Replace(Deployment("", ""), "replicas: 0", "replicas: 1", 1)))
	r.Until("the rollout", func() bool { return r.Field("Deployment/web", "/status/availableReplicas") == "1" })
	r.watch(model.Ref{Group: "apps", Kind: "Deployment"}, model.Ref{Group: "apps", Kind: "ReplicaSet"}, model.Ref{Kind: "Pod"})
	r.Expect("the children kept for no app", r.view.Children(web.GetUID()), "[]")
	r.Until("the pod", func() bool {
		r.watch(r.ref("Deployment.apps", "web"))
		sets := r.view.Children(web.GetUID())
		return len(sets) == 1 && len(r.view.Children(sets[0].UID)) == 1
	})
}

func TestNothingIsLeftOpen(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	ref := r.sync(Deployment("", "")).Live.Ref
	other := r.cluster.Open("other", func() {})
	Check(t, other.Watch(t.Context(), []model.Ref{r.ref("ConfigMap", "a")}))
	r.Until("four watches", func() bool { return r.proxy.Open(faultproxy.Watches()) == 4 })
	r.view.Close()
	r.Until("one watch", func() bool { return r.proxy.Open(faultproxy.Watches()) == 1 })
	other.Close()
	r.cluster.mu.RLock()
	r.Expect("the index", r.cluster.index, newIndex())
	r.cluster.mu.RUnlock()
	r.stop()
	r.Until("no connection", func() bool { return r.proxy.Connections() == 0 })
	if _, err := other.Get(t.Context(), ref); !errors.Is(err, errClosed) {
		t.Errorf("a call after the end returned %v", err)
	}
}

func TestFollowFindsLostEvents(t *testing.T) {
	t.Parallel()
	r := start(t, setup{})
	r.ApplyObject(r.object(ConfigMap("a", "1")))
	r.ApplyObject(r.object(ConfigMap("b", "1")))
	failing := r.proxy.Fail(faultproxy.Resource("configmaps"), http.StatusInternalServerError)
	r.proxy.DropEvents(faultproxy.Watches("configmaps"), nil)
	var calls logBuffer
	note := func(what string) func(*unstructured.Unstructured) {
		return func(obj *unstructured.Unstructured) {
			fmt.Fprintf(&calls, "%s %s=%s;", what, obj.GetName(), FieldOf(obj, "/data/value"))
		}
	}
	go func() {
		_ = r.cluster.Follow(t.Context(), FollowSpec{
			Kind: corev1.SchemeGroupVersion.WithKind("ConfigMap"), Namespace: r.Namespace, Relist: time.Second,
			OnList: func([]*unstructured.Unstructured) { fmt.Fprint(&calls, "list;") }, OnChange: note("change"), OnDelete: note("delete"),
			OnError: func(err error) { fmt.Fprintf(&calls, "error %v;", err != nil) },
		})
	}()
	r.Until("the error", func() bool { return calls.count("error true;") > 0 })
	r.Expect("the lists reported", calls.count("list;"), 0)
	failing.End()
	r.Until("the list", func() bool { return calls.count("error false;list;") == 1 })
	r.edit("a", "2")
	r.Delete("ConfigMap/b")
	r.Until("both changes", func() bool { return calls.count("change a=2;") == 1 && calls.count("delete b=absent;") == 1 })
}

func TestAWatchOutlivesAPanicAndNamesIt(t *testing.T) {
	t.Parallel()
	var broken atomic.Bool
	r := start(t, setup{config: func(c *Config) {
		sound := c.Settings
		c.Settings = func() *settings.Snapshot {
			if broken.Load() {
				panic("an odd object")
			}
			return sound()
		}
	}})
	ref := r.sync(ConfigMap("a", "1")).Live.Ref
	r.awaitWatch("configmaps")
	broken.Store(true)
	seen := r.edit("a", "2")
	r.Until("the panic to be named", func() bool {
		unreadable, _ := r.view.Trouble(ref)
		return strings.Contains(fmt.Sprint(unreadable), "an odd object") && strings.Contains(r.watchStatus("ConfigMap").Error, "an odd object")
	})
	broken.Store(false)
	r.Until("the change, and the fault to clear", func() bool { return seen() && r.watchStatus("ConfigMap").Error == "" })
}
