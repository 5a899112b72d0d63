package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"headway/test/e2e/harness"
	"headway/test/sandbox/child"
	"headway/test/sandbox/scope"
	"headway/web/dex"
)

func TestDexIsRunWithTheSettings(t *testing.T) {
	t.Parallel()
	settings := func(name string) string {
		return harness.Settings(map[string]string{"url": "https://cd.example.com/", "dex.config": `connectors:
- {type: github, id: github, name: ` + name + `, config: {clientID: $CLIENT, clientSecret: $github:secret}}`})
	}
	h := harness.Start(t, harness.Options{Setup: harness.Documents(settings("First"),
		`{apiVersion: v1, kind: Secret, metadata: {name: github, labels: {app.kubernetes.io/part-of: argocd}}, stringData: {secret: "pa$word\n"}}`)})
	dir := t.TempDir()
	// It stands in for Dex, which no package offers.
	scope.Check(t, os.WriteFile(filepath.Join(dir, "dex"), []byte("#!/bin/sh\n(cat $2; echo expands: $DEX_EXPAND_ENV) >$HOME/config\nexec sleep 120\n"), 0o700))
	cmd := exec.Command(harness.Binary(t), "rundex", "--kubeconfig", h.Kubeconfig, "--namespace", h.Namespace)
	cmd.Args[0], cmd.Env = "/shared/argocd-dex", []string{"PATH=" + dir + ":" + os.Getenv("PATH"), "HOME=" + dir, "TMPDIR=" + dir, "CLIENT=from-the-pod", "GORACE=atexit_sleep_ms=0"}
	process, err := child.Start(cmd, filepath.Join(dir, "log"))
	scope.Check(t, err)
	t.Cleanup(process.Kill)
	given := func(words ...string) {
		t.Helper()
		h.Eventually("Dex to be run with the settings", func() bool {
			config, _ := os.ReadFile(filepath.Join(dir, "config")) // It is not there at first.
			return harness.HoldsAll(string(config), words...)
		})
	}
	given("name: First", "issuer: https://cd.example.com/api/dex", "redirectURI: https://cd.example.com/api/dex/callback", "- https://cd.example.com/auth/callback",
		"clientID: from-the-pod", "clientSecret: pa$word\n", "expands: false", "https: 0.0.0.0:5556", dex.ClientSecret([]byte(secretValue(h.App("", h.Namespace), "argocd-secret", "server.secretkey"))))
	h.Kube.Apply(settings("Second"))
	given("name: Second")
	if process.Signal(os.Interrupt); process.Wait() != nil {
		t.Errorf("it did not stop cleanly:\n%s", process.Tail(20))
	}
}
