package cluster

import (
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"k8s.io/client-go/rest"
	clientcmd "k8s.io/client-go/tools/clientcmd/api"

	"headway/sandbox"
	"headway/sandbox/sandboxtest"
	. "headway/syncer/internal/cluster/clustertest"
)

func TestCredentialCommandThatHangsIsNamed(t *testing.T) {
	t.Parallel()
	shared, pipe := sandboxtest.Shared(t), filepath.Join(t.TempDir(), "credentials")
	Check(t, syscall.Mkfifo(pipe, 0o600))
	config := rest.AnonymousClientConfig(shared.Config)
	config.ExecProvider = &clientcmd.ExecConfig{
		Command: "cat", Args: []string{pipe}, APIVersion: "client.authentication.k8s.io/v1", InteractiveMode: clientcmd.NeverExecInteractiveMode,
	}
	c := Must(New(Config{Server: "https://test", REST: config, Log: slog.New(slog.DiscardHandler)}))(t)
	c.timing.probe, c.timing.maxPause = 2*time.Second, 100*time.Millisecond
	var running sync.WaitGroup
	running.Go(func() { Check(t, c.Run(t.Context())) })
	t.Cleanup(running.Wait)

	if _, _, err := c.Capabilities(t.Context()); err == nil || !strings.Contains(err.Error(), "credential command cat") {
		t.Errorf("got %v, want the command named", err)
	}
	Check(t, os.WriteFile(pipe, encode(map[string]any{
		"apiVersion": config.ExecProvider.APIVersion, "kind": "ExecCredential", "status": map[string]any{"token": shared.Token("exec", sandbox.Admins)},
	}), 0o600))
	sandboxtest.Eventually(t, "the cluster to be reached", func() bool { return c.connected(t.Context()) == nil })
}
