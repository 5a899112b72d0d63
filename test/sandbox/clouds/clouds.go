// Package clouds stands in for the sign-in and key services of AWS, Google Cloud and Azure, as their docs describe them.
// It is a proxy on loopback that answers for their host names itself, and passes nothing on.
package clouds

import (
	"crypto/tls"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/client-go/util/cert"

	"headway/test/sandbox/scope"
)

// The identities that the variables of Env lead to, and the hosts that tests name.
const (
	PodRole     = "arn:aws:iam::123456789012:role/pod"
	AzureClient = "11111111-1111-1111-1111-111111111111"
	Tenant      = "22222222-2222-2222-2222-222222222222"
	Region      = "eu-west-1"
	ECRHost     = "123456789012.dkr.ecr." + Region + ".amazonaws.com"
	VaultHost   = "team.vault.azure.net"
	// podToken is what Kubernetes would put in a file of the pod.
	podToken = "token-of-the-pod"
)

// Clouds is all three.
type Clouds struct {
	// Env leads a process here, as a pod with an identity in each cloud. Google's metadata server is on loopback, and AWS's is switched off.
	Env []string
	// Hosts has the handlers, by patterns that begin with a host's name.
	Hosts *http.ServeMux

	mu     sync.Mutex
	issued int
	// holders has whom each valid token or access key stands for.
	holders map[string]string
}

// Start runs them until t ends.
func Start(t scope.T) *Clouds {
	t.Helper()
	c := &Clouds{Hosts: http.NewServeMux(), holders: map[string]string{}}
	c.serveAWS()
	c.serveGoogle()
	c.serveAzure()
	chain, key, err := cert.GenerateSelfSignedCertKey(ECRHost, nil, []string{
		"*." + Region + ".amazonaws.com", "api.ecr." + Region + ".amazonaws.com", "*.googleapis.com", "login.microsoftonline.com", VaultHost,
	})
	scope.Check(t, err)
	pair, err := tls.X509KeyPair(chain, key)
	scope.Check(t, err)
	hosts := httptest.NewUnstartedServer(c.Hosts)
	hosts.TLS = &tls.Config{Certificates: []tls.Certificate{pair}}
	hosts.StartTLS()
	t.Cleanup(hosts.Close)
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodConnect {
			tunnel(w, hosts.Listener.Addr().String())
		} else {
			c.Hosts.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(proxy.Close)
	authority, token := filepath.Join(t.TempDir(), "ca.pem"), filepath.Join(t.TempDir(), "token")
	scope.Check(t, os.WriteFile(authority, chain, 0o600))
	scope.Check(t, os.WriteFile(token, []byte(podToken), 0o600))
	c.Env = []string{
		"HTTPS_PROXY=" + proxy.URL, "HTTP_PROXY=" + proxy.URL, "SSL_CERT_FILE=" + authority,
		"AWS_EC2_METADATA_DISABLED=true", "AWS_REGION=" + Region, "AWS_ROLE_ARN=" + PodRole, "AWS_WEB_IDENTITY_TOKEN_FILE=" + token,
		"GCE_METADATA_HOST=" + proxy.Listener.Addr().String(),
		"AZURE_CLIENT_ID=" + AzureClient, "AZURE_TENANT_ID=" + Tenant, "AZURE_FEDERATED_TOKEN_FILE=" + token,
	}
	return c
}

func tunnel(w http.ResponseWriter, address string) {
	client, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return
	}
	defer func() { _ = client.Close() }()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	fmt.Fprint(client, "HTTP/1.1 200 OK\r\n\r\n")
	go func() {
		_, _ = io.Copy(server, client) // Either side may leave.
		_ = server.Close()
	}()
	_, _ = io.Copy(client, server)
}

// Issue returns a new token.
func (c *Clouds) Issue(holder string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.issued++
	token := fmt.Sprint("TOKEN", c.issued)
	c.holders[token] = holder
	return token
}

// Holder is empty for a token that is not valid.
func (c *Clouds) Holder(token string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.holders[token]
}

// Caller is the Holder of a request's bearer token, or its user name and the Holder of its password.
func (c *Clouds) Caller(r *http.Request) string {
	if user, password, ok := r.BasicAuth(); ok {
		return user + ":" + c.Holder(password)
	}
	token := strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer ")
	if signed, ok := strings.CutPrefix(token, "k8s-aws-v1."); ok {
		return c.eksCaller(r.Context(), signed)
	}
	return c.Holder(token)
}

// Revoke ends all tokens before their time.
func (c *Clouds) Revoke() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.holders)
}

func answer(w http.ResponseWriter, ok bool, body map[string]any) {
	w.Header().Set("Content-Type", "application/json")
	if !ok {
		w.WriteHeader(http.StatusUnauthorized)
		body = map[string]any{"error": "invalid_client"}
	}
	_ = json.NewEncoder(w).Encode(body) // The client has left.
}

// bodyOf has the fields of a request that are strings.
func bodyOf(r *http.Request) (body map[string]string) {
	_ = json.NewDecoder(r.Body).Decode(&body) // Other fields are left out.
	return body
}
