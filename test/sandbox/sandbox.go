// Package sandbox runs a real Kubernetes control plane on loopback, for the demo and the tests:
// etcd, kube-apiserver and kube-controller-manager, with no Docker. Only the kubelet is simulated.
// It never reads the user's kubeconfig, and nothing in it dials a pod or a Service.
package sandbox

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync"

	"k8s.io/client-go/rest"

	"headway/test/sandbox/child"
)

// Files in a cluster's directory.
const (
	accessFile = "access.json"
	auditLog   = "audit.log"
)

// systemUser is the user of the controller manager and the kubelet.
const systemUser = "system:sandbox"

// Options change what Start runs. The zero value is a whole cluster in a temporary directory.
type Options struct {
	// Dir is a new directory for the cluster's data and logs. Stop removes it.
	Dir string
	// Bare leaves out the controller manager and the kubelet, which saves a third of the start.
	// Nothing then makes pods, collects garbage or finishes the deletion of a Namespace.
	Bare bool
	// Progress is told about a first installation. The default is standard error.
	Progress io.Writer
}

// Cluster is a running control plane.
type Cluster struct {
	// Config is that of the user "admin", who may do anything.
	Config *rest.Config
	// Kubeconfig is the path of a file with the same credentials.
	Kubeconfig string
	// Dir holds the data, and a log file for each program.
	Dir string

	access access
	own    *ownership // nil when attached
}

// access is all that another process needs in order to use a cluster.
type access struct {
	Server      string
	Authority   KeyPair
	TokenSecret string
}

// ownership is what only the process that started a cluster has.
type ownership struct {
	bin         string
	ports       ports
	tokens      *httptest.Server
	stopKubelet func()

	mu       sync.Mutex
	programs map[string]*child.Process
}

// Start runs a new cluster and returns when it is ready. The context bounds only the start.
func Start(ctx context.Context, options Options) (*Cluster, error) {
	if options.Progress == nil {
		options.Progress = os.Stderr
	}
	bin, err := binaries(ctx, options.Progress)
	if err != nil {
		return nil, err
	}
	ports, err := freePorts()
	if err != nil {
		return nil, err
	}
	authority, err := newAuthority()
	if err != nil {
		return nil, err
	}
	dir, err := makeDir(options.Dir)
	if err != nil {
		return nil, err
	}
	c := newCluster(dir, access{Server: "https://127.0.0.1:" + ports.api, Authority: authority, TokenSecret: rand.Text()})
	c.own = &ownership{bin: bin, ports: ports, programs: map[string]*child.Process{}}
	if err := c.start(ctx, options.Bare); err != nil {
		return nil, errors.Join(fmt.Errorf("start the sandbox: %w", err), c.Stop())
	}
	return c, nil
}

// Attach uses the cluster that another process runs in dir. Stop leaves that cluster running.
func Attach(ctx context.Context, dir string) (*Cluster, error) {
	data, err := os.ReadFile(filepath.Join(dir, accessFile))
	if err != nil {
		return nil, fmt.Errorf("no sandbox is running in %s: %w", dir, err)
	}
	var a access
	if err := json.Unmarshal(data, &a); err != nil {
		return nil, fmt.Errorf("read the sandbox in %s: %w", dir, err)
	}
	c := newCluster(dir, a)
	if err := c.get(ctx, "/version"); err != nil {
		return nil, fmt.Errorf("the sandbox in %s does not answer: %w", dir, err)
	}
	return c, nil
}

func newCluster(dir string, a access) *Cluster {
	c := &Cluster{Dir: dir, Kubeconfig: filepath.Join(dir, "kubeconfig"), access: a}
	c.Config = c.User("admin", Admins)
	return c
}

func makeDir(dir string) (string, error) {
	if dir == "" {
		return os.MkdirTemp("", "headway-sandbox-")
	}
	// Stop removes the directory, so it must not be one that holds anything else.
	if err := os.Mkdir(dir, 0o700); err != nil {
		return "", fmt.Errorf("the sandbox needs a new directory: %w", err)
	}
	return filepath.Abs(dir)
}

// Stop ends the cluster and removes its directory.
func (c *Cluster) Stop() error {
	if c.own == nil {
		return nil
	}
	if c.own.stopKubelet != nil {
		c.own.stopKubelet()
	}
	for _, name := range []string{controllerManager, apiServer, etcd} {
		c.kill(name)
	}
	if c.own.tokens != nil {
		c.own.tokens.Close()
	}
	return os.RemoveAll(c.Dir)
}

// Restart kills the API server, starts it again at the same address, and waits until it is ready.
func (c *Cluster) Restart(ctx context.Context) error {
	if err := c.StopAPIServer(); err != nil {
		return err
	}
	return c.StartAPIServer(ctx)
}

// StopAPIServer kills the API server. Its data stays.
func (c *Cluster) StopAPIServer() error {
	if c.own == nil {
		return errors.New("the API server belongs to another process; start a cluster of your own")
	}
	c.kill(apiServer)
	return nil
}

// StartAPIServer starts the API server after StopAPIServer, and waits until it is ready.
func (c *Cluster) StartAPIServer(ctx context.Context) error {
	if err := c.launch(apiServer, c.apiServerFlags()); err != nil {
		return err
	}
	return c.await(ctx, "/readyz")
}

func (c *Cluster) path(name string) string { return filepath.Join(c.Dir, name) }
