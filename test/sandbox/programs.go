package sandbox

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"k8s.io/client-go/rest"

	"headway/test/sandbox/child"
	"headway/test/sandbox/kubelet"
)

const startTimeout = 4 * time.Minute

// controllers are those whose work a GitOps tool can see. The node controllers are off, so the
// simulated node is never thought dead when the machine is busy.
var controllers = []string{
	"deployment-controller", "replicaset-controller", "statefulset-controller", "daemonset-controller",
	"job-controller", "cronjob-controller", "ttl-after-finished-controller", "disruption-controller",
	"garbage-collector-controller", "namespace-controller", "resourcequota-controller",
	"serviceaccount-controller", "serviceaccount-token-controller", "root-ca-certificate-publisher-controller",
	"clusterrole-aggregation-controller", "endpoints-controller", "endpointslice-controller",
	"persistentvolume-binder-controller", "persistentvolume-protection-controller", "persistentvolumeclaim-protection-controller",
}

type ports struct{ etcd, etcdPeer, api string }

func freePorts() (p ports, err error) {
	for _, port := range []*string{&p.etcd, &p.etcdPeer, &p.api} {
		if *port, err = child.ReservePort(); err != nil {
			return p, err
		}
	}
	return p, nil
}

func (c *Cluster) start(ctx context.Context, bare bool) error {
	if err := c.launch(etcd, c.etcdFlags()); err != nil {
		return err
	}
	serving, err := c.Certificate("sandbox")
	if err != nil {
		return err
	}
	cert, err := serving.TLS()
	if err != nil {
		return err
	}
	c.serveTokens(cert)
	if err := c.writeFiles(serving); err != nil {
		return err
	}
	if err := c.StartAPIServer(ctx); err != nil {
		return err
	}
	if !bare {
		if err := c.startControllers(ctx, cert); err != nil {
			return err
		}
	}
	data, err := json.Marshal(c.access)
	if err != nil {
		return err
	}
	return os.WriteFile(c.path(accessFile), data, 0o600)
}

func (c *Cluster) startControllers(ctx context.Context, cert tls.Certificate) (err error) {
	if err := c.launch(controllerManager, c.controllerManagerFlags()); err != nil {
		return err
	}
	if c.own.stopKubelet, err = kubelet.Start(ctx, c.User(systemUser, Admins), cert); err != nil {
		return err
	}
	return c.await(ctx, "/api/v1/namespaces/default/serviceaccounts/default")
}

func (c *Cluster) serveTokens(cert tls.Certificate) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(c.reviewToken))
	server.TLS = &tls.Config{Certificates: []tls.Certificate{cert}}
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	c.own.tokens = server
}

func (c *Cluster) writeFiles(serving KeyPair) error {
	ca := rest.TLSClientConfig{CAData: c.access.Authority.Cert}
	return errors.Join(
		os.WriteFile(c.path("ca.crt"), c.access.Authority.Cert, 0o600),
		os.WriteFile(c.path("serving.crt"), serving.Cert, 0o600),
		os.WriteFile(c.path("serving.key"), serving.Key, 0o600),
		os.WriteFile(c.path("audit.yaml"), []byte(auditPolicy), 0o600),
		WriteKubeconfig(c.Kubeconfig, c.Config),
		WriteKubeconfig(c.path("system.kubeconfig"), c.User(systemUser, Admins)),
		WriteKubeconfig(c.path("tokens.kubeconfig"), &rest.Config{Host: c.own.tokens.URL, TLSClientConfig: ca}),
	)
}

func (c *Cluster) etcdFlags() []string {
	client, peer := "http://127.0.0.1:"+c.own.ports.etcd, "http://127.0.0.1:"+c.own.ports.etcdPeer
	return []string{
		"--data-dir=etcd", "--unsafe-no-fsync", "--logger=zap", "--log-level=error",
		"--listen-client-urls=" + client, "--advertise-client-urls=" + client,
		"--listen-peer-urls=" + peer, "--initial-advertise-peer-urls=" + peer, "--initial-cluster=default=" + peer,
	}
}

func (c *Cluster) apiServerFlags() []string {
	return []string{
		"--etcd-servers=http://127.0.0.1:" + c.own.ports.etcd,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--secure-port=" + c.own.ports.api,
		"--tls-cert-file=serving.crt", "--tls-private-key-file=serving.key", "--client-ca-file=ca.crt",
		"--authorization-mode=RBAC", "--authentication-token-webhook-config-file=tokens.kubeconfig",
		"--authentication-token-webhook-version=v1",
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=serving.key", "--service-account-signing-key-file=serving.key",
		"--service-cluster-ip-range=10.96.0.0/16", "--allow-privileged",
		"--kubelet-preferred-address-types=InternalIP", "--kubelet-certificate-authority=ca.crt",
		"--audit-policy-file=audit.yaml", "--audit-log-path=" + auditLog, "--audit-log-maxsize=100000",
		// Webhooks and aggregated APIs are reached by their endpoints, of which there are none.
		"--enable-aggregator-routing", "--endpoint-reconciler-type=none",
		// No node controller runs that would lift this plugin's taint.
		"--disable-admission-plugins=TaintNodesByCondition",
		"--enable-priority-and-fairness=false", "--max-requests-inflight=0", "--max-mutating-requests-inflight=0",
	}
}

func (c *Cluster) controllerManagerFlags() []string {
	return []string{
		"--kubeconfig=system.kubeconfig", "--secure-port=0", "--leader-elect=false",
		"--controllers=" + strings.Join(controllers, ","),
		"--kube-api-qps=2000", "--kube-api-burst=4000",
		"--root-ca-file=ca.crt", "--service-account-private-key-file=serving.key",
		"--pvclaimbinder-sync-period=2s",
	}
}

func (c *Cluster) launch(name string, flags []string) error {
	cmd := exec.Command(filepath.Join(c.own.bin, name), flags...)
	cmd.Dir = c.Dir
	// Memory is traded for CPU, and no proxy or kubeconfig setting of the user's gets in.
	cmd.Env = []string{"GOGC=300"}
	p, err := child.Start(cmd, c.path(name+".log"))
	if err != nil {
		return err
	}
	c.own.mu.Lock()
	defer c.own.mu.Unlock()
	c.own.programs[name] = p
	return nil
}

func (c *Cluster) kill(name string) {
	c.own.mu.Lock()
	p := c.own.programs[name]
	delete(c.own.programs, name)
	c.own.mu.Unlock()
	if p != nil {
		p.Kill()
	}
}

// crashed returns an error if a program has ended by itself.
func (c *Cluster) crashed() error {
	c.own.mu.Lock()
	defer c.own.mu.Unlock()
	for name, p := range c.own.programs {
		if p.Ended() {
			return errors.Join(fmt.Errorf("%s ended; its log ends:\n%s", name, p.Tail(15)), p.Wait())
		}
	}
	return nil
}

// await polls a path of the API server until it answers 200.
func (c *Cluster) await(ctx context.Context, path string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	for {
		err := c.get(ctx, path)
		if err == nil {
			return nil
		}
		if err := c.crashed(); err != nil {
			return err
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w", path, err)
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (c *Cluster) get(ctx context.Context, path string) error {
	client, err := rest.HTTPClientFor(c.User(systemUser, Admins))
	if err != nil {
		return err
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.access.Server+path, nil)
	if err != nil {
		return err
	}
	req.Close = true
	resp, err := client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return errors.New(resp.Status)
	}
	return nil
}
