package bench

import (
	"archive/zip"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"strings"

	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

// profile saves the profiles of one support bundle after another, until stop is called.
// `go tool pprof` merges the files that it is given.
func (r *run) profile(g *rig, name string) (stop func()) {
	if r.Profiles == "" {
		return func() {}
	}
	scope.Check(g.t, os.MkdirAll(r.Profiles, 0o750))
	admin, stopping, done := g.Admin(), make(chan struct{}), make(chan error, 1)
	go func() {
		for i := 0; ; i++ {
			err := saveProfiles(admin, filepath.Join(r.Profiles, fmt.Sprintf("%s-%03d-", name, i)))
			select {
			case <-stopping:
			default:
				if err == nil {
					continue
				}
			}
			done <- err
			return
		}
	}()
	return func() {
		close(stopping)
		scope.Check(g.t, <-done)
	}
}

func saveProfiles(admin *harness.Client, prefix string) error {
	resp, err := admin.Try(http.MethodGet, "/api/v1/system/bundle", nil)
	if err != nil {
		return err
	}
	bundle, err := zip.NewReader(strings.NewReader(resp.Body), int64(len(resp.Body)))
	if err != nil {
		return fmt.Errorf("read the support bundle (status %d): %w", resp.Code, err)
	}
	for _, name := range []string{"cpu.pprof", "heap.pprof"} {
		data, err := fs.ReadFile(bundle, name)
		if err = errors.Join(err, os.WriteFile(prefix+name, data, 0o600)); err != nil {
			return err
		}
	}
	return nil
}
