package sandbox

import (
	"crypto/subtle"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"strings"

	authv1 "k8s.io/api/authentication/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// Admins is the group whose members may do anything.
const Admins = "system:masters"

// Token returns a bearer token that the API server accepts as this user in these groups.
// A user outside Admins may do only what RBAC grants it.
func (c *Cluster) Token(user string, groups ...string) string {
	names := strings.Join(append([]string{user}, groups...), "\n")
	return c.access.TokenSecret + "." + base64.RawURLEncoding.EncodeToString([]byte(names))
}

// User returns a client configuration with the Token of this user, and no rate limit.
func (c *Cluster) User(user string, groups ...string) *rest.Config {
	return &rest.Config{
		Host:            c.access.Server,
		BearerToken:     c.Token(user, groups...),
		TLSClientConfig: rest.TLSClientConfig{CAData: c.access.Authority.Cert},
		QPS:             -1,
		WarningHandler:  rest.NoWarnings{},
	}
}

// reviewToken is the API server's authentication webhook. Unlike a token file, it lets a test make
// up a user at any time.
func (c *Cluster) reviewToken(w http.ResponseWriter, r *http.Request) {
	var review authv1.TokenReview
	if err := json.NewDecoder(r.Body).Decode(&review); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	secret, encoded, _ := strings.Cut(review.Spec.Token, ".")
	decoded, err := base64.RawURLEncoding.DecodeString(encoded)
	if err == nil && subtle.ConstantTimeCompare([]byte(secret), []byte(c.access.TokenSecret)) == 1 {
		names := strings.Split(string(decoded), "\n")
		review.Status = authv1.TokenReviewStatus{Authenticated: true, User: authv1.UserInfo{Username: names[0], Groups: names[1:]}}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(review) // the API server asks again
}

// WriteKubeconfig saves the server and credentials of config as a kubeconfig file.
func WriteKubeconfig(path string, config *rest.Config) error {
	const name = "sandbox"
	return clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{name: {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos: map[string]*clientcmdapi.AuthInfo{name: {
			Token: config.BearerToken, ClientCertificateData: config.CertData, ClientKeyData: config.KeyData,
		}},
		Contexts:       map[string]*clientcmdapi.Context{name: {Cluster: name, AuthInfo: name}},
		CurrentContext: name,
	}, path)
}
