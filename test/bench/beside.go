package bench

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"

	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/scope"
)

// beside runs two builds at the same moment, each on a cluster of its own. Runs that follow each other differ too much to be compared.
func (r *run) beside(t scope.T) {
	if r.Beside == "" {
		return
	}
	older := olderBinary(t, r.Beside)
	for _, apps := range slices.Compact([]int{r.Apps, r.Scale}) {
		var costs [2]cost
		var errs [2]error
		var ready, done sync.WaitGroup
		ready.Add(len(costs))
		for i, binary := range []string{"", older} {
			done.Go(func() {
				arrive := sync.OnceFunc(ready.Done)
				defer arrive()
				errs[i] = scope.Run(t.Context(), "beside", func(t scope.T) {
					g := newRigWith(t, apps, harness.Options{Binary: binary})
					g.ready = func() {
						arrive()
						ready.Wait()
					}
					g.startHeadway()
					if binary != older {
						defer r.profile(g, fmt.Sprint("beside", apps))()
					}
					costs[i] = g.syncFleet()
				})
			})
		}
		done.Wait()
		scope.Check(t, errors.Join(errs[:]...))
		now, then, of := costs[0], costs[1], fmt.Sprintf("%d apps, beside %s: ", apps, filepath.Base(r.Beside))
		r.report(of+"first sync", "0.8", "%.2f (%.1f s and %.1f s)", now.wall.Seconds()/then.wall.Seconds(), now.wall.Seconds(), then.wall.Seconds())
		r.report(of+"own CPU", "0.75", "%.2f (%.1f s and %.1f s)", now.cpu.Seconds()/then.cpu.Seconds(), now.cpu.Seconds(), then.cpu.Seconds())
		r.report(of+"peak memory", "", "%.0f and %.0f MiB; without the mapped program, %.0f and %.0f",
			now.peak.MiB, then.peak.MiB, now.peak.MiB-now.peak.ProgramMiB, then.peak.MiB-then.peak.ProgramMiB)
	}
}

// olderBinary takes the path of one, or a commit of this repository to build.
func olderBinary(t scope.T, name string) string {
	if info, err := os.Stat(name); err == nil && info.Mode().IsRegular() {
		path, err := filepath.Abs(name)
		scope.Check(t, err)
		return path
	}
	root, err := sandbox.ModuleRoot(t.Context())
	scope.Check(t, err)
	dir := t.TempDir()
	for _, args := range [][]string{
		{"git", "clone", "--quiet", "--shared", "--no-checkout", root, "."}, {"git", "checkout", "--quiet", "--detach", name, "--"},
		{"go", "build", "-ldflags=-w", "-o", "older", "."},
	} {
		cmd := exec.CommandContext(t.Context(), args[0], args[1:]...)
		cmd.Dir = dir
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Fatalf("build %s: %v\n%s", name, err, out)
		}
	}
	return filepath.Join(dir, "older")
}
