package dex

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	core "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/cert"
)

const readEvery = 5 * time.Second

// RunOptions say where the settings are, and how Dex listens.
type RunOptions struct {
	REST              *rest.Config
	Namespace, Listen string
	Plaintext         bool
}

// runner keeps one dex process on the latest configuration that could be read.
type runner struct {
	RunOptions
	client core.CoreV1Interface
	log    *slog.Logger
	dir    string
	// ownCertificate and ownKey serve while argocd-dex-server-tls does not exist.
	ownCertificate, ownKey []byte

	running files
	process *exec.Cmd
	ended   chan struct{}
}

// files are what Dex reads.
type files struct{ config, certificate, key []byte }

// Run runs the program dex until ctx ends. It fails if Dex ends by itself, so that Kubernetes shows that.
func Run(ctx context.Context, o RunOptions, log *slog.Logger) (err error) {
	if _, err := exec.LookPath("dex"); err != nil {
		return fmt.Errorf("%w; run this command in Dex's own image", err)
	}
	r := &runner{RunOptions: o, log: log}
	o.REST.Timeout = 30 * time.Second
	if r.client, err = core.NewForConfig(o.REST); err != nil {
		return err
	}
	if r.ownCertificate, r.ownKey, err = cert.GenerateSelfSignedCertKey("argocd-dex-server", nil, nil); err != nil {
		return err
	}
	if r.dir, err = os.MkdirTemp("", "dex-"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(r.dir) }()
	defer r.stop()
	for said := ""; ; {
		wanted, err := r.read(ctx)
		if err == nil {
			err = r.follow(wanted)
		}
		if err != nil && err.Error() != said && ctx.Err() == nil {
			log.Warn("Dex is left as it is", "error", err)
		}
		said = fmt.Sprint(err)
		select {
		case <-ctx.Done():
			return nil
		case <-r.ended:
			return fmt.Errorf("dex has ended: %s", r.process.ProcessState)
		case <-time.After(readEvery):
		}
	}
}

func (r *runner) read(ctx context.Context) (wanted files, err error) {
	config, err := r.client.ConfigMaps(r.Namespace).Get(ctx, "argocd-cm", metav1.GetOptions{})
	if err != nil {
		return wanted, err
	}
	// A Secret that cannot be read must not pass for one that lacks the key.
	var unread error
	known := map[string]*corev1.Secret{}
	secret := func(name string) *corev1.Secret {
		if known[name] == nil {
			found, err := r.client.Secrets(r.Namespace).Get(ctx, name, metav1.GetOptions{})
			if known[name] = found; err != nil {
				known[name] = &corev1.Secret{}
			}
			if !apierrors.IsNotFound(err) {
				unread = cmp.Or(unread, err)
			}
		}
		return known[name]
	}
	s := settings{config: config.Data, signingKey: secret("argocd-secret").Data["server.secretkey"], secret: func(reference string) (string, bool) {
		name, key, named := strings.Cut(reference, ":")
		if !named {
			name, key = "argocd-secret", reference
		} else if len(validation.IsDNS1123Subdomain(name)) > 0 || secret(name).Labels["app.kubernetes.io/part-of"] != "argocd" {
			return "", false
		}
		value, found := secret(name).Data[key]
		return string(value), found
	}}
	web := map[string]any{"http": r.Listen}
	if !r.Plaintext {
		web = map[string]any{"https": r.Listen, "tlsCert": filepath.Join(r.dir, "tls.crt"), "tlsKey": filepath.Join(r.dir, "tls.key")}
		wanted.certificate, wanted.key = r.ownCertificate, r.ownKey
		if given := secret("argocd-dex-server-tls").Data; len(given[corev1.TLSCertKey]) > 0 {
			wanted.certificate, wanted.key = given[corev1.TLSCertKey], given[corev1.TLSPrivateKeyKey]
		}
	}
	if wanted.config, err = s.generate(web); wanted.config == nil && err == nil {
		r.stop()
		err = errors.New("argocd-cm has no dex.config")
	}
	return wanted, cmp.Or(unread, err)
}

func (r *runner) follow(wanted files) error {
	if r.process != nil && bytes.Equal(wanted.config, r.running.config) && bytes.Equal(wanted.certificate, r.running.certificate) {
		return nil
	}
	for name, content := range map[string][]byte{"dex.yaml": wanted.config, "tls.crt": wanted.certificate, "tls.key": wanted.key} {
		if err := os.WriteFile(filepath.Join(r.dir, name), content, 0o600); err != nil {
			return err
		}
	}
	r.stop()
	process := exec.Command("dex", "serve", filepath.Join(r.dir, "dex.yaml"))
	process.Stdout, process.Stderr, process.Env = os.Stdout, os.Stderr, append(os.Environ(), "DEX_EXPAND_ENV=false")
	if err := process.Start(); err != nil {
		return err
	}
	r.log.Info("started Dex", "listen", r.Listen)
	ended := make(chan struct{})
	r.running, r.process, r.ended = wanted, process, ended
	go func() {
		_ = process.Wait() // ProcessState says how it ended.
		close(ended)
	}()
	return nil
}

func (r *runner) stop() {
	if r.process == nil {
		return
	}
	_ = r.process.Process.Signal(syscall.SIGTERM)
	select {
	case <-r.ended:
	case <-time.After(10 * time.Second):
		_ = r.process.Process.Kill()
		<-r.ended
	}
	r.process, r.ended = nil, nil
}
