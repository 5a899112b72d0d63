package bench

import (
	"context"
	"maps"
	"os"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"headway/syncer/api"
	"headway/test/bench/usage"
	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

const (
	// width is how many requests the benchmark itself sends at a time.
	width = 16
	// patience bounds any one wait.
	patience = 30 * time.Minute
	// settlePause lets the work of a start or of one sample end before the next is timed.
	settlePause = 500 * time.Millisecond
)

// rig is a new cluster with a namespace for each app, one repository, and a Headway that has not started.
type rig struct {
	*harness.Headway
	t    scope.T
	repo *gitserver.Repo
	apps int
	// pids are the processes being measured.
	pids []int
	// settled holds the revision at which each app is Synced and Healthy, or "".
	settled *board
	// clusters, if any, are the names of those that the apps go to in turn.
	clusters []string
	// ready, if set, is called just before the clock of a first sync starts.
	ready func()
	controller
}

// controller is how the fleet is given to whatever runs it.
type controller struct {
	files    func(app int, version string) harness.Files
	resource schema.GroupVersionResource
	declare  func(app int) *unstructured.Unstructured
	// notify tells of a commit.
	notify func()
}

func (g *rig) application(i int) *unstructured.Unstructured {
	app := g.Application(appName(i), g.repo.URL, harness.Path("apps/"+appName(i)), harness.SelfHeal)
	if g.clusters != nil {
		harness.To(g.clusters[i%len(g.clusters)])(app)
	}
	return harness.Unstructured(g.t, app)
}

func newRig(t scope.T, apps int) *rig { return newRigWith(t, apps, harness.Options{}) }

func newRigWith(t scope.T, apps int, options harness.Options) *rig {
	options.Cluster, options.Stopped = sandboxtest.Private(t, sandbox.Options{}), true
	g := &rig{Headway: harness.Start(t, options), t: t, apps: apps, settled: newBoard()}
	g.repo = g.Git.Repo(t, "fleet")
	g.controller = controller{files: appFiles, resource: harness.Applications, declare: g.application, notify: func() { scope.Check(t, g.TryWebhook(g.repo.URL)) }}
	g.each(apps, func(ctx context.Context, i int) error { return createNamespace(ctx, g.Kube, appName(i)) })
	// The controllers furnish each namespace, and that must not be timed.
	g.Kube.In(appName(apps - 1)).WaitExists("ConfigMap/kube-root-ca.crt")
	g.Kube.In(appName(apps - 1)).WaitExists("ServiceAccount/default")
	harness.InstallCRDs(t, g.Kube)
	g.FollowApps(func(app *api.Application) {
		if harness.Settled(app) {
			g.settled.set(app.Name, app.Status.Sync.Revision)
		} else {
			g.settled.set(app.Name, "")
		}
	})
	return g
}

func createNamespace(ctx context.Context, kube *sandboxtest.Kube, name string) error {
	_, err := kube.Typed.CoreV1().Namespaces().Create(ctx, &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}, metav1.CreateOptions{})
	return err
}

func (g *rig) each(n int, do func(ctx context.Context, i int) error) {
	group, ctx := errgroup.WithContext(g.t.Context())
	group.SetLimit(width)
	for i := range n {
		group.Go(func() error { return do(ctx, i) })
	}
	scope.Check(g.t, group.Wait())
}

func (g *rig) startHeadway() {
	g.Start()
	g.pids = []int{g.Process().PID()}
	g.Admin() // signing in is slow on purpose
	time.Sleep(settlePause)
}

func (g *rig) usage() usage.Sample {
	sample, err := usage.Of(g.pids...)
	scope.Check(g.t, err)
	return sample
}

// share is the percentage of a core that Headway uses during work.
func (g *rig) share(work func()) float64 {
	before, start := g.usage(), time.Now()
	work()
	return 100 * (g.usage().CPU - before.CPU).Seconds() / time.Since(start).Seconds()
}

// allCPU is the CPU time of the benchmark and all that it runs, the control plane included.
func (g *rig) allCPU() time.Duration {
	sample, err := usage.Of(os.Getpid())
	scope.Check(g.t, err)
	return sample.CPU
}

// cost is what a first sync took.
type cost struct {
	wall, cpu, allCPU time.Duration
	peak              usage.Sample
}

// syncFleet is firstSync for the fleet's files.
func (g *rig) syncFleet() cost {
	files := harness.Files{}
	for i := range g.apps {
		maps.Copy(files, g.files(i, "0"))
	}
	return g.firstSync(files)
}

// firstSync commits files, creates the Applications, and waits until all are Synced and Healthy.
func (g *rig) firstSync(files harness.Files) cost {
	commit := g.repo.Commit(files)
	apps := make([]*unstructured.Unstructured, g.apps)
	for i := range apps {
		apps[i] = g.declare(i)
	}
	if g.ready != nil {
		g.ready()
	}
	allCPU := g.allCPU()
	before, peak, start := g.usage(), usage.Peak(g.t.Context(), g.pids...), time.Now()
	g.each(g.apps, func(ctx context.Context, i int) error {
		_, err := g.Kube.Dynamic.Resource(g.resource).Namespace(g.Namespace).Create(ctx, apps[i], metav1.CreateOptions{})
		return err
	})
	g.awaitAll(commit)
	return cost{wall: time.Since(start), cpu: g.usage().CPU - before.CPU, allCPU: g.allCPU() - allCPU, peak: peak()}
}

func (g *rig) awaitAll(commit string) {
	for i := range g.apps {
		g.settled.await(g.t, appName(i), commit)
	}
}

// push commits files, and returns the commit and the moment at which its webhook was sent.
func (g *rig) push(files harness.Files) (commit string, sent time.Time) {
	commit = g.repo.Commit(files)
	time.Sleep(settlePause)
	sent = time.Now()
	g.notify()
	return commit, sent
}

// board holds the latest value of each name, as a watch delivers them. Polling would blur short times.
type board struct {
	mu      sync.Mutex
	values  map[string]string
	changed chan struct{}
}

func newBoard() *board { return &board{values: map[string]string{}, changed: make(chan struct{})} }

func (b *board) set(name, value string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.values[name] = value
	close(b.changed)
	b.changed = make(chan struct{})
}

func (b *board) await(t scope.T, name, value string) {
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	for {
		b.mu.Lock()
		now, changed := b.values[name], b.changed
		b.mu.Unlock()
		if now == value {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			t.Fatalf("gave up waiting for %s to be at %.40s", name, value)
		}
	}
}
