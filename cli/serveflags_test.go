package cli

import (
	"io"
	"strings"
	"testing"
)

func TestBadSettingsAreNamed(t *testing.T) {
	for setting, want := range map[string]string{
		"--namespace=Argo_CD":              "--namespace",
		"--base-path=/a/../b":              "--base-path",
		"--base-path=https://x/cd":         "--base-path",
		"--tls-cert=tls.crt":               "go together",
		"--operation-timeout=-1s":          "negative",
		"--trusted-proxies=ingress":        "--trusted-proxies",
		"--render-memory=512m":             "512Mi",
		"--max-download-size=1e30":         "1Pi",
		"--application-namespaces=a, /[/":  "--application-namespaces",
		"--application-namespaces=team-{a": "not a valid pattern",
		"--render-workers=0":               "above 0",
		"HEADWAY_OBSERVE=yes":              "HEADWAY_OBSERVE",
		"HEADWAY_OPERATION_TIMEOUT=soon":   "HEADWAY_OPERATION_TIMEOUT",
		// The flag wins over the variable, and all else is in order.
		"HEADWAY_KUBECONFIG=other": "testdata/none",
	} {
		t.Run(setting, func(t *testing.T) {
			args := []string{"--kubeconfig", "testdata/none", "--data-dir", t.TempDir()}
			if name, value, _ := strings.Cut(setting, "="); strings.HasPrefix(name, "HEADWAY_") {
				t.Setenv(name, value)
			} else {
				args = append(args, setting)
			}
			cmd := serveCommand("test")
			cmd.SetArgs(args)
			cmd.SetOut(io.Discard)
			cmd.SetErr(io.Discard)
			if err := cmd.ExecuteContext(t.Context()); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("got %v, want an error with %q", err, want)
			}
		})
	}
}
