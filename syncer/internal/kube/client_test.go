package kube

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	clientcmd "k8s.io/client-go/tools/clientcmd/api"

	. "headway/syncer/internal/kube/kubetest"
	"headway/test/sandbox"
	"headway/test/sandbox/faultproxy"
	"headway/test/sandbox/sandboxtest"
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

func TestAFaultReadsTheSameWithEachTry(t *testing.T) {
	t.Parallel()
	c := Must(New(Config{Name: "edge", REST: &rest.Config{Host: "https://edge.test:6443"}, Log: slog.New(slog.DiscardHandler)}))(t)
	for err, want := range map[error]string{
		&net.OpError{Op: "dial", Err: syscall.ECONNREFUSED}:                                                                "the connection to edge.test:6443 was refused",
		&net.OpError{Op: "read", Source: &net.TCPAddr{Port: 50123}, Err: syscall.ECONNRESET}:                               "the connection to edge.test:6443 was cut",
		&net.OpError{Op: "dial", Err: os.ErrDeadlineExceeded}:                                                              "the connection to edge.test:6443 timed out",
		&net.OpError{Op: "dial", Err: &net.DNSError{Name: "edge.test", IsNotFound: true}}:                                  "the host name edge.test was not found",
		&tls.CertificateVerificationError{Err: x509.CertificateInvalidError{Reason: x509.Expired, Detail: "current time"}}: "the certificate of edge.test:6443 has expired, or is not valid yet",
		errors.New("something new"): "something new",
	} {
		if got := c.fault(err); got.Error() != "cluster edge: "+want || !errors.Is(got, err) {
			t.Errorf("%v reads %q, want %q", err, got, want)
		}
	}
}

func TestAClusterThatIsDownIsTriedAgainWhenAnAppAsks(t *testing.T) {
	t.Parallel()
	r := start(t, setup{timing: func(t *timing) {
		t.probeEvery, t.firstRetry, t.maxPause, t.askedRetry = 100*time.Millisecond, time.Hour, time.Hour, 100*time.Millisecond
	}})
	cut := r.proxy.Cut(faultproxy.All)
	r.Until("the fault in plain words", func() bool { return strings.HasSuffix(r.cluster.Status().Error, " was cut") })
	cut.End()
	r.Until("the cluster to be reached", func() bool { return r.view.Connected(t.Context()) == nil })
}

func TestOnlyAFailureThatMayBeAStartIsRetriedAheadOfItsBackOff(t *testing.T) {
	t.Parallel()
	c := Must(New(Config{REST: &rest.Config{Host: "https://test"}, Log: slog.New(slog.DiscardHandler)}))(t)
	starting := apierrors.NewServiceUnavailable("starting")
	for err, soon := range map[error]bool{
		listError{starting}: true, starting: false, listError{apierrors.NewForbidden(schema.GroupResource{}, "", starting)}: false,
	} {
		s, wait := newKindWatch(c, scope{kind: podKind}).stream, time.Duration(0)
		for range 10 {
			wait = s.failed(err)
		}
		if (wait < c.timing.maxPause) != soon {
			t.Errorf("after ten times %#v, the pause is %s", err, wait)
		}
	}
}

func TestAKeyWithNoNameReadsAndDeletesNothing(t *testing.T) {
	t.Parallel()
	shared := sandboxtest.Shared(t)
	kube := sandboxtest.Connect(t, shared.Config).NewNamespace()
	kube.Apply("{apiVersion: v1, kind: ConfigMap, metadata: {name: kept}}")
	client, key := Must(NewClient(shared.Config))(t), Key{Resource: schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}, Namespace: kube.Namespace}
	defer client.Close()
	_, readErr := client.Get(t.Context(), key)
	deleteErr := client.Delete(t.Context(), key, metav1.DeleteOptions{}, WriteOptions{Gate: func() error { return nil }})
	if !apierrors.IsNotFound(readErr) || !apierrors.IsNotFound(deleteErr) || !kube.Exists("ConfigMap/kept") {
		t.Errorf("Get gave %v and Delete %v; the ConfigMap exists: %t", readErr, deleteErr, kube.Exists("ConfigMap/kept"))
	}
}
