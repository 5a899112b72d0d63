// Package sandboxtest gives tests a cluster, and short ways to put things in it and read them back.
//
//	func TestMain(m *testing.M) { sandboxtest.Main(m) }
//
//	func TestSomething(t *testing.T) {
//		kube := sandboxtest.Connect(t, sandboxtest.Shared(t).Config).NewNamespace()
//		kube.Apply(manifests)
//		sandboxtest.Eventually(t, "the Job to exist", func() bool { return kube.Exists("Job/migrate") })
//	}
package sandboxtest

import (
	"context"
	"fmt"
	"math/rand/v2"
	"os"
	"regexp"
	"strings"
	"sync"
	"time"

	"headway/test/sandbox"
	"headway/test/sandbox/scope"
)

// ReuseEnv names the environment variable that points Shared at the directory of a running sandbox.
const ReuseEnv = "HEADWAY_SANDBOX"

// Timeout bounds every wait. It is generous, because tests share a few busy cores.
const Timeout = 2 * time.Minute

var shared struct {
	once    sync.Once
	cluster *sandbox.Cluster
	err     error
}

// Shared returns the one cluster of this process, and starts it on first use. Other tests, and
// other runs, use it too: give namespaces, CRD groups and cluster-wide objects a UniqueName.
func Shared(t scope.T) *sandbox.Cluster {
	t.Helper()
	shared.once.Do(func() {
		ctx := context.WithoutCancel(t.Context())
		if dir := os.Getenv(ReuseEnv); dir != "" {
			shared.cluster, shared.err = sandbox.Attach(ctx, dir)
		} else {
			shared.cluster, shared.err = sandbox.Start(ctx, sandbox.Options{})
		}
	})
	scope.Check(t, shared.err)
	return shared.cluster
}

// StopShared stops the Shared cluster, if this process started one.
func StopShared() error {
	if shared.cluster == nil {
		return nil
	}
	return shared.cluster.Stop()
}

// Main is the TestMain of a package that uses Shared.
func Main(m interface{ Run() int }) {
	code := m.Run()
	if err := StopShared(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// Private starts a cluster for t alone. That costs several CPU seconds, so keep it for tests that
// restart the API server or break something cluster-wide.
func Private(t scope.T, options sandbox.Options) *sandbox.Cluster {
	t.Helper()
	cluster, err := sandbox.Start(t.Context(), options)
	scope.Check(t, err)
	t.Cleanup(func() { scope.Check(t, cluster.Stop()) })
	return cluster
}

var notNameChars = regexp.MustCompile(`[^a-z0-9]+`)

// UniqueName returns a DNS label of at most 30 characters that recalls the name of t.
func UniqueName(t scope.T) string {
	name := notNameChars.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	name = strings.TrimLeft(name[:min(len(name), 23)]+"-", "-0123456789")
	return fmt.Sprintf("%s%c%05x", name, 'a'+rand.IntN(26), rand.IntN(1<<20))
}

// Eventually waits until done returns true, and ends t if that takes longer than Timeout.
func Eventually(t scope.T, what string, done func() bool) {
	t.Helper()
	if !Poll(t.Context(), Timeout, done) {
		t.Fatalf("gave up waiting for %s", what)
	}
}

// Poll calls done, ever less often, until it returns true. It reports whether it did in time.
func Poll(ctx context.Context, timeout time.Duration, done func() bool) bool {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for pause := 10 * time.Millisecond; !done(); pause = min(pause*3/2, 400*time.Millisecond) {
		select {
		case <-ctx.Done():
			return false
		case <-time.After(pause):
		}
	}
	return true
}
