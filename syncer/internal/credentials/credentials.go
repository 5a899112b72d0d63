// Package credentials turns what the Secret of a repository or a cluster holds into what a request presents.
package credentials

import (
	"cmp"
	"context"
	"net/http"
	"net/url"

	"k8s.io/client-go/rest"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/credentials/cloud"
)

// Token is what one request presents. The zero value is anonymous.
type Token struct{ Username, Password, Bearer string }

// Authorize sets a request's header.
func (t Token) Authorize(req *http.Request) {
	switch {
	case t.Bearer != "":
		req.Header.Set("Authorization", "Bearer "+t.Bearer)
	case t.Username != "" || t.Password != "":
		req.SetBasicAuth(cmp.Or(t.Username, "x-access-token"), t.Password)
	}
}

// Source gives tokens. It is safe for concurrent use, and is asked before each request.
type Source interface {
	Token(ctx context.Context) (Token, error)
	// Refused says that a host has turned a token down, and reports whether Token may give another.
	Refused(Token) bool
}

// Send makes a request under the repository's TLS and proxy settings. An answer that is no success is an error.
type Send func(*http.Request) (*http.Response, error)

// ForRepository returns the source for a git or Helm repository, whose URL has this path.
func ForRepository(c settings.Credentials, path string, send Send) Source {
	azure, isAzure := azureOf(c)
	switch google := (cloud.Google{Key: c.GCPServiceAccountKey}); {
	case c.GitHubAppPrivateKey != "":
		return &gitHubApp{config: c, path: path, send: send}
	case google.Key != "":
		return renewed{google.Source(), cmp.Or(google.Email(), googleUser)}
	case isAzure:
		return renewed{source: azure.DevOps()}
	}
	return static{c.Username, c.Password, c.BearerToken}
}

// googleUser is the user name that goes with an access token.
const googleUser = "oauth2accesstoken"

// ForRegistry returns the source for the OCI registry at an address.
func ForRegistry(c settings.Credentials, address url.URL, send Send) Source {
	switch azure, isAzure := azureOf(c); {
	case c.GCPServiceAccountKey != "":
		return renewed{cloud.Google{Key: c.GCPServiceAccountKey}.Source(), googleUser}
	case isAzure:
		return renewed{source: azure.ACR(address, send)}
	case c.ECRRegion != "":
		return renewed{source: cloud.AWS{Region: c.ECRRegion}.ECR()}
	}
	return static{c.Username, c.Password, c.BearerToken}
}

func azureOf(c settings.Credentials) (cloud.Azure, bool) {
	if a := c.Azure; a.ClientSecret != "" {
		return cloud.ServicePrincipal(a.TenantID, a.ClientID, a.ClientSecret, a.Authority), true
	}
	return cloud.Azure{}, c.Azure.WorkloadIdentity
}

// ForCluster returns how to connect to a cluster. local is as for settings.Cluster.RESTConfig.
func ForCluster(c settings.Cluster, local *rest.Config) (*rest.Config, error) {
	config, err := c.RESTConfig(local)
	if err != nil {
		return nil, err
	}
	switch id := c.Cloud; id.Provider {
	case settings.AWS:
		config.Wrap(cloud.AWS{Env: id.Env, Profile: id.Profile, Role: id.RoleARN}.EKS(id.ClusterName).Transport)
	case settings.Google:
		config.Wrap(cloud.Google{Env: id.Env}.Source().Transport)
	case settings.Azure:
		config.Wrap(cloud.Azure{Env: id.Env}.AKS().Transport)
	}
	return config, nil
}

type static Token

func (s static) Token(context.Context) (Token, error) { return Token(s), nil }
func (static) Refused(Token) bool                     { return false }

// renewed presents a cloud's tokens as passwords if there is a user name, and else as bearer tokens.
type renewed struct {
	source   *cloud.Source
	username string
}

func (r renewed) Token(ctx context.Context) (Token, error) {
	token, err := r.source.Token(ctx)
	if username := cmp.Or(r.username, token.Username); username != "" {
		return Token{Username: username, Password: token.Value}, err
	}
	return Token{Bearer: token.Value}, err
}

func (r renewed) Refused(t Token) bool { return r.source.Refused(t.Password + t.Bearer) }
