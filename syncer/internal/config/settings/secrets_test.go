package settings_test

import (
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/model"
)

func secret(sort, name string, data keys) *corev1.Secret {
	s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: keys{settings.LabelSecretType: sort}}, Data: map[string][]byte{}}
	for key, value := range data {
		s.Data[key] = []byte(value)
	}
	return s
}

func withSecrets(secrets ...*corev1.Secret) *settings.Snapshot {
	return settings.Parse(settings.Input{Secrets: secrets})
}

func TestCredentialsReachOnlyTheirPlaceAndProject(t *testing.T) {
	with := func(sort, url, password, project string) *corev1.Secret {
		return secret(sort, sort+password, keys{"url": url, "password": password, "project": project})
	}
	s := withSecrets(
		with("repo-creds", "https://git.example/team", "team", ""),
		with("repo-creds", "https://git.example/team/inner/", "inner", ""),
		with("repo-creds", "git@git.example", "ssh", ""),
		with("repo-creds", "registry.example/charts", "oci", ""),
		with("repository", "registry.example", "registry", ""),
		with("repository", "own.example", "own-of-a", "a"),
		with("repository", "https://git.example/team/shop.git", "shop", ""),
		with("repository", "https://git.example/team/shop", "shop-of-a", "a"),
		with("repository", "https://git.example/private", "private-of-a", "a"),
		with("repository", "https://git.example/team/bare", "", ""),
	)
	for _, test := range [][3]string{
		{"https://git.example/team/web", "b", "team"},
		{"HTTPS://Git.Example:443/Team/web.git/", "b", "team"},
		{"https://git.example/team/bare", "b", "team"},
		{"https://git.example/team/inner/web", "b", "inner"},
		{"https://git.example/team/shop", "b", "shop"},
		{"https://git.example/team/shop", "a", "shop-of-a"},
		{"https://git.example/private", "a", "private-of-a"},
		{"git@git.example:any/web.git", "b", "ssh"},
		{"ssh://git@git.example:22/any/web", "b", "ssh"},
		{"oci://registry.example/charts/web", "b", "oci"},
		{"oci://registry.example/other/web", "b", "registry"},
		{"own.example/web", "a", "own-of-a"},
		{"own.example/web", "b", ""},
		{"https://registry.example/other", "b", ""},
		{"https://git.example/private/web", "a", ""},
		{"https://git.example/private", "b", ""},
		{"https://git.example/private", "", ""},
		{"https://git.example/team-two/web", "b", ""},
		{"https://git.example/team/../other", "b", ""},
		{"https://git.example/team/%2e%2e/other", "b", ""},
		{"http://git.example/team/web", "b", ""},
		{"https://git.example:8443/team/web", "b", ""},
		{"https://git.example.other.example/team/web", "b", ""},
		{"https://git.example@other.example/team/web", "b", ""},
		{"ssh://git@git.example:2222/any/web", "b", ""},
		{"https://%zz", "b", ""},
	} {
		if got := s.Repository(test[0], test[1]); got.Password != test[2] || got.URL != test[0] {
			t.Errorf("%s in project %q got the password %q, want %q", test[0], test[1], got.Password, test[2])
		}
	}
}

func TestABadSecretFailsAloneAndShowsNoValue(t *testing.T) {
	const marker = "marker-value"
	s := withSecrets(
		secret("repository", "azure", keys{"url": "https://git.example/azure", "azureServicePrincipalClientSecret": marker}),
		secret("repo-creds", "app", keys{"url": "https://git.example/app", "githubAppID": marker}),
		secret("repository", "no-url", keys{"password": marker}),
		secret("repository", "good", keys{"url": "https://git.example/good", "password": marker + "\n"}),
		secret("cluster", "eks", keys{"server": "https://eks", "config": `{"awsAuthConfig": {}}`}),
		secret("cluster", "cut", keys{"server": "https://cut", "config": `{"bearerToken": "` + marker}),
	)
	failure := func(server string) error {
		c, err := s.Cluster(api.Destination{Server: server}, "default")
		if err == nil {
			_, err = c.RESTConfig(&rest.Config{})
		}
		return err
	}
	for want, err := range map[string]error{
		"Secret azure: azureServicePrincipalClientSecret needs": s.Repository("https://git.example/azure", "").Err,
		"Secret app: githubAppID is not a whole number":         s.Repository("https://git.example/app/web", "").Err,
		"Secret eks: EKS needs the cluster's name":              failure("https://eks"),
		"Secret cut: config is not valid":                       failure("https://cut"),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	good := s.Repository("https://git.example/good", "")
	if good.Err != nil || good.Password != marker || len(s.Problems) != 5 {
		t.Errorf("good repository: %v; problems: %q", good.Err, s.Problems)
	}
	if shown := fmt.Sprintf("%v %+v %+v", s.Problems, good, s.Clusters); strings.Contains(shown, marker) {
		t.Errorf("a secret value shows in %s", shown)
	}
}

func TestDestinations(t *testing.T) {
	s := withSecrets(
		secret("cluster", "edge", keys{"name": "edge", "server": "https://edge/", "namespaces": "a, b"}),
		secret("cluster", "edge-of-a", keys{"name": "edge", "server": "https://edge", "project": "a"}),
		secret("cluster", "private", keys{"name": "private", "server": "https://private", "project": "a"}),
		secret("cluster", "twin-1", keys{"name": "twin", "server": "https://one"}),
		secret("cluster", "twin-2", keys{"name": "twin", "server": "https://two"}),
	)
	for _, test := range []struct {
		dest            api.Destination
		project, secret string
		code            model.Code
	}{
		{dest: api.Destination{Name: "edge"}, project: "b", secret: "edge"},
		{dest: api.Destination{Server: "https://edge/"}, project: "a", secret: "edge-of-a"},
		{dest: api.Destination{Server: "https://two"}, project: "b", secret: "twin-2"},
		{dest: api.Destination{Name: "private"}, project: "b", code: model.Refused},
		{dest: api.Destination{Name: "twin"}, code: model.Invalid},
		{dest: api.Destination{Name: "edge", Server: "https://edge"}, code: model.Invalid},
		{dest: api.Destination{}, code: model.Invalid},
		{dest: api.Destination{Name: "absent"}, code: model.NotFound},
	} {
		if c, err := s.Cluster(test.dest, test.project); c.SecretName != test.secret || model.CodeOf(err) != test.code {
			t.Errorf("%+v: got Secret %q, %v", test, c.SecretName, err)
		}
	}
	_, err := parse(keys{"cluster.inClusterEnabled": "false"}).Cluster(api.Destination{Server: api.LocalServer}, "default")
	if err == nil || !strings.Contains(err.Error(), "cluster.inClusterEnabled") {
		t.Errorf("disabled local cluster: %v", err)
	}
}

func restConfig(t *testing.T, server, config string) *rest.Config {
	t.Helper()
	c, err := withSecrets(secret("cluster", "c", keys{"server": server, "config": config})).Cluster(api.Destination{Server: server}, "default")
	if err != nil {
		t.Fatal(err)
	}
	got, err := c.RESTConfig(&rest.Config{Host: "https://local", BearerToken: "own"})
	if err != nil {
		t.Fatal(err)
	}
	return got
}

func TestClusterConnections(t *testing.T) {
	for _, test := range []struct {
		server, config string
		want           rest.Config
	}{
		{api.LocalServer, `{"tlsClientConfig": {"insecure": false}}`, rest.Config{Host: "https://local", BearerToken: "own"}},
		{api.LocalServer, `{"bearerToken": "narrow"}`, rest.Config{Host: "https://local", BearerToken: "narrow"}},
		{"https://edge", ``, rest.Config{Host: "https://edge"}},
		{"https://edge", `{"username": "u", "password": "p", "disableCompression": true, "tlsClientConfig": {"insecure": true, "caData": "Y2E="}}`,
			rest.Config{Host: "https://edge", Username: "u", Password: "p", DisableCompression: true, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}},
		{"https://edge", `{"tlsClientConfig": {"serverName": "api", "caData": "Y2E=", "certData": "Y2VydA==", "keyData": "a2V5"}}`,
			rest.Config{Host: "https://edge", TLSClientConfig: rest.TLSClientConfig{ServerName: "api", CAData: []byte("ca"), CertData: []byte("cert"), KeyData: []byte("key")}}},
	} {
		if got := restConfig(t, test.server, test.config); !reflect.DeepEqual(*got, test.want) {
			t.Errorf("%s %s: got %+v", test.server, test.config, *got)
		}
	}
	got := restConfig(t, "https://edge", `{"proxyUrl": "socks5://proxy:1080", "execProviderConfig": {"command": "login", "args": ["x"], "env": {"A": "1"}}}`)
	proxy, _ := got.Proxy(&http.Request{})
	if exec := got.ExecProvider; proxy.Host != "proxy:1080" || exec.Command != "login" || exec.Env[0].Value != "1" || exec.InteractiveMode != "Never" {
		t.Errorf("proxy %s, exec %+v", proxy, exec)
	}
}
