// Package dex is what Headway knows of the Dex that Argo CD's dex.config describes: how to reach it,
// the clients that it has for Argo CD, and how to run it where Argo CD no longer does.
package dex

import (
	"cmp"
	"crypto/sha256"
	"crypto/tls"
	"encoding/base64"
	"encoding/pem"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"headway/syncer/model"
)

// Path is where Dex is, below the address of the dashboard.
const Path = "/api/dex"

// The clients are Argo CD's, so a Dex that it runs knows them.
const (
	ClientID    = "argo-cd"
	CLIClientID = "argo-cd-cli"
)

// ClientSecret derives that of ClientID from argocd-secret's server.secretkey.
func ClientSecret(signingKey []byte) string {
	sum := sha256.Sum256(signingKey)
	return base64.URLEncoding.EncodeToString(sum[:])[:40]
}

// Issuer takes argocd-cm's url.
func Issuer(address string) string { return strings.TrimRight(strings.TrimSpace(address), "/") + Path }

// Server is a running Dex. As an http.RoundTripper, it gets every request, whatever host that names.
type Server struct {
	address   *url.URL
	transport *http.Transport
	// Digest changes when the way to it does.
	Digest string
}

// Find reads where Dex is. Unless argocd-dex-server-tls gives it a certificate, it makes a new one at each start, which nothing can vouch for.
func Find(access *model.Access) (*Server, error) {
	param := func(suffix string) string { return strings.TrimSpace(access.Params["server.dex.server"+suffix]) }
	text := cmp.Or(param(""), "argocd-dex-server:5556")
	if !strings.Contains(text, "://") {
		text = map[bool]string{true: "http://", false: "https://"}[param(".plaintext") == "true"] + text
	}
	address, err := url.Parse(text)
	if err != nil || address.Host == "" {
		return nil, errors.New("server.dex.server in argocd-cmd-params-cm is not a host with a port")
	}
	pinned, _ := pem.Decode(access.DexCertificate)
	if pinned == nil && param(".strict.tls") == "true" {
		return nil, errors.New("server.dex.server.strict.tls needs the Secret argocd-dex-server-tls")
	}
	trust := &tls.Config{InsecureSkipVerify: true, VerifyConnection: func(state tls.ConnectionState) error { //nolint:gosec // The certificate is compared instead.
		if pinned != nil && !slices.Equal(state.PeerCertificates[0].Raw, pinned.Bytes) {
			return errors.New("its certificate is not that in the Secret argocd-dex-server-tls; restart Dex")
		}
		return nil
	}}
	return &Server{
		address: address, Digest: text + string(access.DexCertificate),
		transport: &http.Transport{TLSClientConfig: trust, DisableKeepAlives: true, TLSHandshakeTimeout: 10 * time.Second, ResponseHeaderTimeout: time.Minute},
	}, nil
}

// RoundTrip keeps the request's path and query.
func (s *Server) RoundTrip(req *http.Request) (*http.Response, error) {
	req = req.Clone(req.Context())
	req.URL.Scheme, req.URL.Host, req.Host = s.address.Scheme, s.address.Host, s.address.Host
	resp, err := s.transport.RoundTrip(req)
	if err != nil {
		return nil, fmt.Errorf("reach Dex at %s: %w", s.address.Host, err)
	}
	return resp, nil
}
