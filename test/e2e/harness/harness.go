// Package harness runs the real headway binary against the sandbox, and drives it as a user
// would: by commits, Kubernetes objects, HTTP and its command line. The end-to-end tests, the demo,
// the benchmark and the soak are written on it. A helper that fails ends the T that it belongs to.
//
//	func TestCommitIsDeployed(t *testing.T) {
//		t.Parallel()
//		app := harness.Shared(t).SyncedApp(harness.Files{"a.yaml": harness.ConfigMap("a", "1")}, harness.AutoSync)
//		op := app.CommitAndWait(harness.Files{"a.yaml": harness.ConfigMap("a", "2")})
//		if op.Phase != api.Succeeded || app.Value("a") != "2" {
//			t.Errorf("the commit was not deployed\n%s", op.Timeline())
//		}
//	}
package harness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"headway/syncer/api"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// parallel is above the number of cores because the tests mostly wait.
const parallel = "6"

var shared struct {
	once    sync.Once
	scope   *scope.Scope
	headway *Headway
	err     error
}

// Shared returns the one Headway of this process, with default settings, and starts it on first
// use. A test that changes settings, stops it, or counts all of its apps calls Start instead.
func Shared(t scope.T) *Headway {
	t.Helper()
	shared.once.Do(func() {
		shared.scope = scope.New(context.WithoutCancel(t.Context()), "shared")
		shared.err = shared.scope.Try(func() { shared.headway = Start(shared.scope, Options{}) })
	})
	scope.Check(t, shared.err)
	return shared.headway.For(t)
}

// Main is the TestMain of a package that uses the harness.
func Main(m interface{ Run() int }) {
	err := flag.Set("test.parallel", parallel) // the command line is parsed later, and wins
	code := m.Run()
	if shared.scope != nil {
		err = errors.Join(err, shared.scope.Close())
	}
	if err = errors.Join(err, sandboxtest.StopShared()); err != nil {
		fmt.Fprintln(os.Stderr, "FAIL:", err)
		code = 1
	}
	os.Exit(code)
}

// InstallCRDs applies Headway's CRDs, for a test that needs them before Headway has started.
func InstallCRDs(t scope.T, kube *sandboxtest.Kube) {
	t.Helper()
	files, err := fs.Glob(api.CRDs, "crds/*.yaml")
	scope.Check(t, err)
	for _, file := range files {
		text, err := api.CRDs.ReadFile(file)
		scope.Check(t, err)
		kube.Apply(string(text))
	}
}
