// Package playground is what docs/tutorial.md needs and a reader may not have: an empty cluster and a git repository.
package playground

import (
	"path/filepath"

	"headway/test/sandbox"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

// Start runs both until t ends, and returns the variables that lead to them, as NAME=VALUE.
func Start(t scope.T) []string {
	t.Helper()
	cluster := sandboxtest.Private(t, sandbox.Options{})
	repo := gitserver.Start(t, gitserver.Options{}).Repo(t, "shop")
	repo.Git("config", "http.receivepack", "true")
	repo.Commit(gitserver.Files{"README.md": "The manifests of the shop.\n"})
	// A data directory of its own keeps the tutorial out of the history of a real cluster.
	return []string{"KUBECONFIG=" + cluster.Kubeconfig, "REPO=" + repo.URL, "HEADWAY_DATA_DIR=" + filepath.Join(t.TempDir(), "headway")}
}
