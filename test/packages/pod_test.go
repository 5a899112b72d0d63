package packages

import (
	"crypto/tls"
	"crypto/x509"
	"maps"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"headway/test/e2e/harness"
	"headway/test/sandbox"
	"headway/test/sandbox/child"
	"headway/test/sandbox/sandboxtest"
	"headway/test/sandbox/scope"
)

const imageName = "registry.example.com/headway"

// pod really runs a pod of the sandbox, whose node only pretends to. Each container gets the image's files as a
// read-only root, the pod's volumes, and no credential but what the pod's spec gives it. It shares the machine's network.
type pod struct {
	// Headway calls its main container.
	*harness.Headway
	t         *testing.T
	address   string
	spec      corev1.PodSpec
	volumes   map[string]string
	config    []string
	processes []*child.Process
}

func runPod(t *testing.T, cluster *sandbox.Cluster, name, basePath string) *pod {
	t.Helper()
	h := harness.Start(t, harness.Options{Cluster: cluster, Namespace: "argocd", Stopped: true, BasePath: basePath})
	var object corev1.Pod
	h.Kube.WaitExists("Pod/" + name)
	h.Kube.Read("Pod/"+name, &object)
	h.User = "system:serviceaccount:argocd:" + object.Spec.ServiceAccountName
	own, err := url.Parse(h.URL)
	scope.Check(t, err)
	p := &pod{Headway: h, t: t, address: own.Host, spec: object.Spec, volumes: map[string]string{}, config: readImage(t, release.dist).config.Env}
	for _, volume := range p.spec.Volumes {
		p.volumes[volume.Name] = t.TempDir()
		for name, text := range p.filesOf(volume) {
			scope.Check(t, os.WriteFile(filepath.Join(p.volumes[volume.Name], name), []byte(text), 0o600))
		}
	}
	for _, container := range p.spec.InitContainers {
		if out, err := p.command(container).CombinedOutput(); err != nil {
			t.Fatalf("container %s: %v\n%s", container.Name, err, out)
		}
	}
	logs := t.TempDir()
	t.Cleanup(p.stop)
	for _, container := range p.spec.Containers {
		process, err := child.Start(p.command(container), filepath.Join(logs, container.Name))
		scope.Check(t, err)
		p.processes = append(p.processes, process)
	}
	p.awaitProbes()
	return p
}

// awaitProbes trusts the cluster's CA. A pod that speaks HTTPS then gets a proxy in front, as the harness speaks only HTTP.
func (p *pod) awaitProbes() {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(p.Cluster.Config.CAData)
	transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, DisableKeepAlives: true}
	main, origin := p.spec.Containers[0], &url.URL{Host: p.address}
	for _, probe := range []*corev1.Probe{main.StartupProbe, main.LivenessProbe, main.ReadinessProbe} {
		origin.Scheme = strings.ToLower(string(probe.HTTPGet.Scheme))
		p.Eventually("the probe "+probe.HTTPGet.Path, func() bool {
			if p.processes[0].Ended() {
				p.t.Fatalf("Headway exited")
			}
			resp, err := (&http.Client{Transport: transport}).Get(origin.String() + probe.HTTPGet.Path)
			return err == nil && resp.Body.Close() == nil && resp.StatusCode == http.StatusOK
		})
	}
	if origin.Scheme == "https" {
		proxy := httptest.NewServer(&httputil.ReverseProxy{Transport: transport, Rewrite: func(r *httputil.ProxyRequest) { r.SetURL(origin) }})
		p.t.Cleanup(proxy.Close)
		p.URL = strings.Replace(p.URL, "http://"+p.address, proxy.URL, 1)
	}
}

func (p *pod) stop() {
	for _, process := range p.processes {
		if process.Kill(); p.t.Failed() {
			p.t.Log(process.Tail(20))
		}
	}
	p.processes = nil
}

// exec is kubectl exec in the main container.
func (p *pod) exec(command ...string) string {
	p.t.Helper()
	container := p.spec.Containers[0]
	container.Command, container.Args = command, nil
	out, err := p.command(container).CombinedOutput()
	if err != nil {
		p.t.Fatalf("%s: %v\n%s", command, err, out)
	}
	return string(out)
}

func (p *pod) filesOf(volume corev1.Volume) map[string]string {
	files := map[string]string{}
	addConfigMap := func(name string) {
		var object corev1.ConfigMap
		p.Kube.Read("ConfigMap/"+name, &object)
		maps.Copy(files, object.Data)
	}
	if volume.ConfigMap != nil {
		addConfigMap(volume.ConfigMap.Name)
	}
	if volume.Secret != nil {
		var secret corev1.Secret
		p.Kube.Read("Secret/"+volume.Secret.SecretName, &secret)
		for name, data := range secret.Data {
			files[name] = string(data)
		}
	}
	if volume.Projected == nil {
		return files
	}
	for _, source := range volume.Projected.Sources {
		switch {
		case source.ConfigMap != nil:
			addConfigMap(source.ConfigMap.Name)
		case source.DownwardAPI != nil:
			files[source.DownwardAPI.Items[0].Path] = p.Namespace
		case source.ServiceAccountToken != nil:
			token, err := p.Kube.Typed.CoreV1().ServiceAccounts(p.Namespace).CreateToken(p.t.Context(), p.spec.ServiceAccountName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
			scope.Check(p.t, err)
			files[source.ServiceAccountToken.Path] = token.Status.Token
		}
	}
	return files
}

func (p *pod) command(container corev1.Container) *exec.Cmd {
	p.t.Helper()
	if !*container.SecurityContext.ReadOnlyRootFilesystem {
		p.t.Errorf("container %s may write to its root", container.Name)
	}
	user := strconv.FormatInt(*p.spec.SecurityContext.RunAsUser, 10)
	args := []string{"--die-with-parent", "--unshare-user", "--unshare-pid", "--uid", user, "--gid", user, "--proc", "/proc", "--dev", "/dev", "--chdir", "/"}
	// Any other image is played by the machine's own programs.
	root, directories, command := "/", []string{"usr", "bin", "lib", "lib64"}, container.Command
	if container.Image == imageName || container.Image == imageName+":1" {
		root, directories = release.root, []string{"usr", "etc", "data", "tmp"}
		if command == nil {
			command = []string{"headway"}
		}
	}
	for _, dir := range directories {
		args = append(args, "--ro-bind-try", filepath.Join(root, dir), "/"+dir)
	}
	for _, mount := range container.VolumeMounts {
		bind := "--bind"
		if mount.ReadOnly {
			bind = "--ro-bind"
		}
		args = append(args, bind, p.volumes[mount.Name], mount.MountPath)
	}
	cmd := exec.Command(sandboxtest.Program(p.t, "bwrap"), slices.Concat(args, []string{"--remount-ro", "/"}, command, container.Args)...)
	cmd.Env = append([]string{"PATH=/usr/bin:/bin"}, p.environment(container, root == release.root)...)
	return cmd
}

func (p *pod) environment(container corev1.Container, ofImage bool) (env []string) {
	if ofImage {
		env = slices.Clone(p.config)
	}
	server, err := url.Parse(p.Cluster.Config.Host)
	scope.Check(p.t, err)
	env = append(env, "KUBERNETES_SERVICE_HOST="+server.Hostname(), "KUBERNETES_SERVICE_PORT="+server.Port())
	for _, variable := range container.Env {
		switch from := variable.ValueFrom; {
		// With no network of its own, it listens on loopback, at free ports.
		case variable.Name == "HEADWAY_LISTEN":
			variable.Value = p.address
		case variable.Name == "HEADWAY_REPLICA_LISTEN", variable.Name == "HEADWAY_METRICS_LISTEN":
			variable.Value = "127.0.0.1:0"
		case from == nil:
		case from.SecretKeyRef != nil:
			var secret corev1.Secret
			p.Kube.Read("Secret/"+from.SecretKeyRef.Name, &secret)
			variable.Value = string(secret.Data[from.SecretKeyRef.Key])
		case from.FieldRef.FieldPath == "metadata.namespace":
			variable.Value = p.Namespace
		}
		env = append(env, variable.Name+"="+variable.Value)
	}
	return env
}
