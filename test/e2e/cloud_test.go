package e2e

import (
	"crypto/rand"
	"crypto/rsa"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"regexp"
	"strings"
	"testing"

	"filippo.io/age"
	"filippo.io/age/armor"
	"k8s.io/client-go/rest"

	"headway/syncer/api"
	"headway/test/e2e/harness"
	"headway/test/sandbox/clouds"
	"headway/test/sandbox/scope"
	"headway/test/sandbox/sopstest"
)

// guarded passes on to a server only the requests of one caller. It trades Azure's tokens as a registry does.
func guarded(t *testing.T, c *clouds.Clouds, caller, server string, via http.RoundTripper) http.Handler {
	t.Helper()
	to, err := url.Parse(server)
	scope.Check(t, err)
	proxy := &httputil.ReverseProxy{Transport: via, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0), Rewrite: func(r *httputil.ProxyRequest) {
		r.SetURL(to)
		r.Out.Header.Del("Authorization")
	}}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case r.URL.Path == "/oauth2/exchange":
			fmt.Fprintf(w, `{"refresh_token": %q}`, c.Issue(c.Holder(r.PostFormValue("access_token"))))
		case c.Caller(r) == caller:
			proxy.ServeHTTP(w, r)
		default:
			w.Header().Set("WWW-Authenticate", `Basic realm="cloud"`)
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
}

func serveTLS(t *testing.T, handler http.Handler) string {
	t.Helper()
	server := httptest.NewTLSServer(handler)
	t.Cleanup(func() { server.CloseClientConnections(); server.Close() })
	return server.URL
}

func TestClustersAreReachedByCloudIdentity(t *testing.T) {
	t.Parallel()
	c := clouds.Start(t)
	h := harness.Start(t, harness.Options{Env: c.Env})
	direct, err := rest.TransportFor(h.Cluster.Config)
	scope.Check(t, err)
	const deployer = "arn:aws:iam::123456789012:role/deployer"
	exec := func(rest string) string {
		return `"execProviderConfig": {"command": "argocd-k8s-auth", "args": ` + rest + "}"
	}
	apps := map[string]*harness.App{}
	for name, way := range map[string][2]string{
		"eks":      {clouds.PodRole, `"awsAuthConfig": {"clusterName": "shop"}`},
		"eks-role": {deployer, exec(`["aws", "--cluster-name", "shop", "--role-arn=` + deployer + `"]`)},
		"gke":      {"gke", exec(`["gcp"]`)},
		"aks":      {clouds.AzureClient + " for 6dae42f8-4368-4678-94ff-3960e28e3630", exec(`["azure"]`)},
		"aks-spn": {"ci for 6dae42f8-4368-4678-94ff-3960e28e3630",
			exec(`["azure"], "env": {"AAD_LOGIN_METHOD": "spn", "AZURE_CLIENT_ID": "ci", "AZURE_CLIENT_SECRET": "` + clouds.AzureSecret + `"}`)},
		"denied": {"nobody", `"awsAuthConfig": {"clusterName": "shop", "roleARN": "arn:aws:iam::123456789012:role/forbidden"}`},
	} {
		h.Kube.Apply(fmt.Sprintf(`{apiVersion: v1, kind: Secret, metadata: {name: %s, labels: {argocd.argoproj.io/secret-type: cluster}},
  stringData: {name: %[1]s, server: %q, config: '{"tlsClientConfig": {"insecure": true}, %s}'}}`, name, serveTLS(t, guarded(t, c, way[0], h.Cluster.Config.Host, direct)), way[1]))
		apps[name] = h.NewApp(oneConfigMap(), func(app *api.Application) { app.Spec.Destination.Server, app.Spec.Destination.Name = "", name })
	}
	apps["denied"].WaitCondition("", "the AWS role arn:aws:iam::123456789012:role/forbidden", "AssumeRole", "AccessDenied")
	delete(apps, "denied")
	for _, app := range apps {
		app.WaitStatus(api.OutOfSync)
	}
	c.Revoke()
	for name, app := range apps {
		if op := app.Sync(); op.Phase != api.Succeeded || app.Value("a") != "1" {
			t.Errorf("%s, after its token was revoked: %s", name, op.Timeline())
		}
	}
	h.Kill() // Its watches would hold the servers open.
}

func TestSourcesAreReachedByCloudIdentity(t *testing.T) {
	t.Parallel()
	c := clouds.Start(t)
	h := harness.Start(t, harness.Options{Env: c.Env})
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	scope.Check(t, err)
	google := fmt.Sprintf(`gcpServiceAccountKey: '{"type": "service_account", "client_email": "ci@shop.example", "private_key": %q}'`,
		pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
	const workload, devOps = `useAzureWorkloadIdentity: "true"`, " for 499b84ac-1321-427f-aa17-267ca6975798"
	repo, registry := h.Git.Repo(t, "shop"), startCatalog(t).URL
	repo.Commit(oneConfigMap())
	git := func(caller string) string {
		return serveTLS(t, guarded(t, c, caller, h.Git.URL, nil)) + strings.TrimPrefix(repo.URL, h.Git.URL)
	}
	oci := func(caller string) string {
		return strings.Replace(serveTLS(t, guarded(t, c, caller, registry, nil)), "https", "oci", 1) + "/bundle"
	}
	c.Hosts.Handle(clouds.ECRHost+"/v2/", guarded(t, c, "AWS:"+clouds.PodRole, registry, nil))
	var apps []*harness.App
	for i, way := range [][2]string{
		{git("ci@shop.example:ci@shop.example"), google},
		{git(clouds.AzureClient + devOps), workload},
		{git("ci" + devOps), "azureServicePrincipalClientId: ci, azureServicePrincipalTenantId: " + clouds.Tenant + ", azureServicePrincipalClientSecret: " + clouds.AzureSecret},
		{oci("oauth2accesstoken:ci@shop.example"), "type: oci, " + google},
		{oci("00000000-0000-0000-0000-000000000000:" + clouds.AzureClient + " for https://management.core.windows.net"), "type: oci, " + workload},
		{"oci://" + clouds.ECRHost + "/bundle", "type: oci"},
	} {
		h.Kube.Apply(repositorySecret(fmt.Sprint("source-", i), way[0], `insecure: "true", `+way[1]))
		apps = append(apps, h.NewApp(nil, func(app *api.Application) {
			if app.Spec.Source.RepoURL, app.Spec.Source.Path = way[0], "."; strings.HasPrefix(way[0], "oci") {
				app.Spec.Source.TargetRevision = "1.0.0"
			}
		}))
	}
	for _, app := range apps {
		app.WaitStatus(api.OutOfSync)
	}
	c.Revoke()
	for _, app := range apps {
		if status := app.Refresh().Status; len(status.Conditions) > 0 {
			t.Errorf("%s, after its token was revoked: %v", app.Application().Spec.Source.RepoURL, status.Conditions)
		}
	}
}

// forCloud returns a file with its data key in another service's keeping. The metadata is no part of the MAC.
func forCloud(t *testing.T, key sopstest.Key, file string, entry func(dataKey []byte) string) string {
	t.Helper()
	ages := regexp.MustCompile(`(?ms)^    age:\n.*?(^ +-----BEGIN.*?END AGE ENCRYPTED FILE-----\n)(^     [^\n]*\n)*`)
	plain, err := age.Decrypt(armor.NewReader(strings.NewReader(regexp.MustCompile(`(?m)^ +`).ReplaceAllString(ages.FindStringSubmatch(file)[1], ""))), key)
	scope.Check(t, err)
	dataKey, err := io.ReadAll(plain)
	scope.Check(t, err)
	return ages.ReplaceAllLiteralString(file, "    "+entry(dataKey)+"\n")
}

func TestSOPSKeysInClouds(t *testing.T) {
	t.Parallel()
	key, files := sopstest.NewKey(t), harness.Files{}
	for name, entry := range map[string]func([]byte) string{
		"aws": func(k []byte) string {
			return "kms: [{arn: 'arn:aws:kms:" + clouds.Region + ":123456789012:key/a', enc: " + base64.StdEncoding.EncodeToString(k) + "}]"
		},
		"google": func(k []byte) string {
			return "gcp_kms: [{resource_id: projects/a/locations/global/keyRings/b/cryptoKeys/c, enc: " + base64.StdEncoding.EncodeToString(k) + "}]"
		},
		"azure": func(k []byte) string {
			return "azure_kv: [{vault_url: 'https://" + clouds.VaultHost + "', name: a, version: b, enc: '" + base64.RawURLEncoding.EncodeToString(k) + "'}]"
		},
	} {
		files[name+".yaml"] = forCloud(t, key, key.Encrypt("a.yaml", harness.ConfigMap(name, "kept by "+name), onlyData...), entry)
	}
	h := harness.Start(t, harness.Options{Env: clouds.Start(t).Env})
	app := h.SyncedApp(files)
	for _, name := range []string{"aws", "google", "azure"} {
		if got := app.Value(name); got != "kept by "+name {
			t.Errorf("%s has %q", name, got)
		}
	}
	h.Kube.Apply(sopsKeys("cloud", "project: other, a.kms: 'arn:aws:kms:"+clouds.Region+":123456789012:key/a'"))
	app.WaitCondition(api.ComparisonError, "aws.yaml", "another project's")
}

func TestOnlyAnAdminLendsHeadwaysIdentity(t *testing.T) {
	t.Parallel()
	policy := "p, member, repositories, *, shop/*, allow\np, member, clusters, *, shop/*, allow"
	h := harness.Start(t, harness.Options{Env: clouds.Start(t).Env, Setup: harness.Documents(harness.Accounts(t, policy, nil, "member"), openProject("shop"))})
	member := h.As("member")
	for _, tt := range []struct {
		path, body string
		want       int
	}{
		{"repositories", `"repo": "https://127.0.0.1:1/a", "password": "own"`, http.StatusOK},
		{"repositories", `"repo": "https://127.0.0.1:1/b", "useAzureWorkloadIdentity": true`, http.StatusForbidden},
		{"repositories", `"repo": "https://127.0.0.1:1/c", "gcpServiceAccountKey": "{\"type\": \"external_account\"}"`, http.StatusForbidden},
		{"repositories", `"repo": "oci://` + clouds.ECRHost + `/a", "type": "oci"`, http.StatusForbidden},
		{"clusters", `"server": "https://127.0.0.1:1", "config": {"awsAuthConfig": {"clusterName": "shop"}}`, http.StatusForbidden},
	} {
		if got := member.Do(http.MethodPost, "/api/v1/"+tt.path, `{"project": "shop", `+tt.body+`}`); got.Code != tt.want {
			t.Errorf("%s: %d %s", tt.body, got.Code, got.Body)
		}
	}
}
