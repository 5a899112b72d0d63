package harness

import (
	"cmp"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"k8s.io/client-go/rest"

	"headway/test/sandbox"
	"headway/test/sandbox/child"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// Options say how to run a Headway. The zero value has a new control namespace and data directory
// on the shared cluster.
type Options struct {
	// Cluster is a private cluster. Headway finds it as it is, with or without the CRDs.
	Cluster *sandbox.Cluster
	// Namespace is a control namespace that exists, such as that of another Headway.
	Namespace string
	// Setup is YAML that is applied in the control namespace before the start.
	Setup string
	// Credentials replace those of the user Headway.User, who may do anything.
	Credentials *rest.Config
	// Proxied puts Headway.Proxy between Headway and its cluster.
	Proxied bool
	// Flags are added to `headway serve`, and Env to its empty environment.
	Flags, Env []string
	// BasePath is the path that Flags make it serve under, such as "/headway".
	BasePath string
	// Binary is a program to run in the place of this checkout's.
	Binary string
	// Stopped leaves the first start to the caller.
	Stopped bool
}

// Headway is one `headway serve`, with the world around it.
type Headway struct {
	// URL is where it serves, also after a restart.
	URL string
	// Namespace is its control namespace.
	Namespace string
	// User is its name in the cluster's audit log, unless it was given other Credentials.
	User       string
	DataDir    string
	Kubeconfig string
	// Flags are used from the next start on.
	Flags []string

	Cluster *sandbox.Cluster
	// Kube is the test's own client, set to the control namespace. It bypasses Proxy.
	Kube  *sandboxtest.Kube
	Git   *gitserver.Server
	Proxy *faultproxy.Proxy

	t   scope.T
	run *runState
}

// runState is shared by the views that For makes.
type runState struct {
	home, listen string
	binary       string
	env          []string
	mark         sandbox.Mark

	mu      sync.Mutex
	process *child.Process // nil while stopped on purpose

	signIn sync.Mutex
	token  string
}

var sharedCRDs sync.Once

// Start runs a Headway until t ends, and waits until it is ready. A data race, a panic or an
// unasked exit fails t.
func Start(t scope.T, options Options) *Headway {
	t.Helper()
	h := &Headway{Cluster: options.Cluster, Flags: options.Flags, t: t}
	if h.Cluster == nil {
		h.Cluster = sandboxtest.Shared(t)
		sharedCRDs.Do(func() { InstallCRDs(t, sandboxtest.Connect(t, h.Cluster.Config)) })
	}
	kube := sandboxtest.Connect(t, h.Cluster.Config)
	if h.Namespace = options.Namespace; h.Namespace == "" {
		h.Namespace = kube.NewNamespace().Namespace
	}
	h.Kube, h.Git, h.User = kube.In(h.Namespace), gitserver.Start(t, gitserver.Options{}), "headway-"+sandboxtest.UniqueName(t)
	h.Kube.Apply(options.Setup)

	port, err := child.ReservePort()
	scope.Check(t, err)
	home := t.TempDir()
	h.run = &runState{home: home, listen: "127.0.0.1:" + port, binary: options.Binary, env: options.Env, mark: h.Cluster.Mark()}
	h.URL, h.DataDir, h.Kubeconfig = "http://"+h.run.listen+options.BasePath, filepath.Join(home, "data"), filepath.Join(home, "kubeconfig")

	config := cmp.Or(options.Credentials, h.Cluster.User(h.User, sandbox.Admins))
	if options.Proxied {
		h.Proxy, config = sandboxtest.Proxy(t, config)
	}
	scope.Check(t, sandbox.WriteKubeconfig(h.Kubeconfig, config))

	t.Cleanup(h.finish)
	if !options.Stopped {
		h.Start()
	}
	return h
}

// For returns the same Headway for use in another test, such as a subtest.
func (h *Headway) For(t scope.T) *Headway {
	t.Helper()
	other := *h
	other.t, other.Kube = t, sandboxtest.Connect(t, h.Cluster.Config).In(h.Namespace)
	return &other
}

// Launch starts the process, and does not wait for it to be ready.
func (h *Headway) Launch() {
	h.t.Helper()
	cmd := h.command(slices.Concat([]string{
		"serve", "--kubeconfig", h.Kubeconfig, "--namespace", h.Namespace, "--listen", h.run.listen, "--data-dir", h.DataDir,
	}, h.Flags)...)
	cmd.Env = append(cmd.Env, h.run.env...)
	process, err := child.Start(cmd, h.LogFile())
	scope.Check(h.t, err)
	h.swap(process)
}

func (h *Headway) command(args ...string) *exec.Cmd {
	h.t.Helper()
	cmd := exec.Command(cmp.Or(h.run.binary, Binary(h.t)), args...)
	cmd.Dir = h.run.home
	cmd.Env = []string{"PATH=", "HOME=" + h.run.home, "GORACE=atexit_sleep_ms=0"}
	return cmd
}

// Start starts the process, and waits until it is ready.
func (h *Headway) Start() {
	h.t.Helper()
	h.Launch()
	h.Eventually("Headway to be ready", func() bool {
		resp, err := h.Anonymous().Try(http.MethodGet, "/readyz", nil)
		return err == nil && resp.Code == http.StatusOK
	})
}

// Kill ends the process as kill -9 does.
func (h *Headway) Kill() {
	if process := h.swap(nil); process != nil {
		process.Kill()
	}
}

// Stop sends SIGTERM, and expects a clean exit.
func (h *Headway) Stop() {
	h.t.Helper()
	process := h.swap(nil)
	process.Signal(syscall.SIGTERM)
	select {
	case <-process.Done():
	case <-time.After(sandboxtest.Timeout):
		process.Signal(syscall.SIGQUIT) // it prints its stacks
	}
	if err := process.Wait(); err != nil {
		h.t.Fatalf("Headway did not stop cleanly: %v\n%s", err, process.Tail(200))
	}
}

// Restart is Kill and then Start.
func (h *Headway) Restart() {
	h.t.Helper()
	h.Kill()
	h.Start()
}

// Process returns the running process, or nil after Kill or Stop.
func (h *Headway) Process() *child.Process {
	h.run.mu.Lock()
	defer h.run.mu.Unlock()
	return h.run.process
}

func (h *Headway) swap(next *child.Process) (previous *child.Process) {
	h.run.mu.Lock()
	defer h.run.mu.Unlock()
	previous, h.run.process = h.run.process, next
	return previous
}

// Eventually waits until done returns true. It gives up at once if Headway has crashed.
func (h *Headway) Eventually(what string, done func() bool) {
	h.t.Helper()
	sandboxtest.Eventually(h.t, what, func() bool {
		h.t.Helper()
		if process := h.Process(); process != nil && process.Ended() {
			h.t.Fatalf("Headway exited (%v) during the wait for %s", process.Wait(), what)
		}
		return done()
	})
}

// LogFile is where every run of this Headway logs.
func (h *Headway) LogFile() string { return filepath.Join(h.run.home, "headway.log") }

// Log returns all that it has logged.
func (h *Headway) Log() string {
	data, _ := os.ReadFile(h.LogFile()) // there is none before the first start
	return string(data)
}

// Writes returns what it has asked its cluster to change since a mark of Cluster.Mark, or, for 0, ever.
func (h *Headway) Writes(since sandbox.Mark) sandbox.Writes {
	h.t.Helper()
	writes, err := h.Cluster.Writes(max(since, h.run.mark))
	scope.Check(h.t, err)
	return writes.By(h.User)
}

var crash = regexp.MustCompile(`(?m)^(WARNING: DATA RACE|panic: |fatal error: )|^.*"msg":"[^"]*panic|^.*\\npanic\(`)

func (h *Headway) finish() {
	h.t.Helper()
	if process := h.Process(); process != nil && process.Ended() {
		h.t.Errorf("Headway exited by itself: %v", process.Wait())
	}
	h.Kill()
	log := h.Log()
	if at := crash.FindStringIndex(log); at != nil {
		h.t.Errorf("Headway's log holds a race or a panic:\n%.8000s", log[at[0]:])
	} else if h.t.Failed() {
		h.t.Logf("The end of Headway's log:\n%s", lastLines(log, "", 30))
	}
}

// lastLines returns the last n lines of text that hold a word.
func lastLines(text, word string, n int) string {
	lines := slices.DeleteFunc(strings.SplitAfter(text, "\n"), func(line string) bool { return !strings.Contains(line, word) })
	return strings.Join(lines[max(0, len(lines)-n):], "")
}
