package generators

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/credentials"
	"headway/syncer/model"
)

// hostSpec is how a generator reaches the API of a git host.
type hostSpec struct {
	API      string        `json:"api"`
	TokenRef *secretRef    `json:"tokenRef"`
	Insecure bool          `json:"insecure"`
	CARef    *configMapRef `json:"caRef"`
}

func (h hostSpec) address() string { return h.API }

// host is the part of a generator for one kind of git host.
type host interface {
	address() string
	// String is the repository or the account.
	String() string
}

// theHost returns the one that a generator has, among those by name that it may have.
func theHost[H host](named map[string]H) (found H, err error) {
	names := slices.Sorted(maps.Keys(named))
	maps.DeleteFunc(named, func(_ string, h H) bool { return reflect.ValueOf(h).IsNil() })
	for _, h := range named {
		found = h
	}
	if len(named) != 1 {
		err = fmt.Errorf("it needs exactly one of %s", strings.Join(names, ", "))
	}
	return found, err
}

func (r *run) checkAllowed(h host) error {
	switch params, address := r.env.Params, h.address(); {
	case params.NoSCMProviders:
		return fmt.Errorf("scm providers are disabled: applicationsetcontroller.enable.scm.providers is false in %s", settings.ParamsName)
	case address != "" && (len(params.SCMProviders) > 0 || r.env.Tenant != nil) && !slices.Contains(params.SCMProviders, address):
		return fmt.Errorf("scm provider not allowed: its api is not among applicationsetcontroller.allowed.scm.providers in %s", settings.ParamsName)
	}
	return nil
}

// connect returns a server that presents the token as a bearer token.
func (r *run) connect(ctx context.Context, name string, h hostSpec, pages paging) (s server, err error) {
	s = server{name: name, paging: pages, timeout: requestTimeout, tls: &tls.Config{InsecureSkipVerify: h.Insecure}} //nolint:gosec // The set's author asks for it.
	if s.token.Bearer, err = r.token(ctx, h.TokenRef); err != nil {
		return s, model.WithHeadline(err, "error fetching %s token", strings.NewReplacer("GitHub", "Github", "GitLab", "Gitlab").Replace(name))
	}
	if h.CARef != nil {
		s.tls.RootCAs, err = r.authorities(ctx, h.CARef)
	}
	return s, err
}

// apiAt returns an address that ends in the path of the API, whether or not it was given so.
func apiAt(address, fallback, path string) string {
	return strings.TrimSuffix(strings.TrimRight(cmp.Or(address, fallback), "/"), path) + path
}

// segments escapes the names of a path, none of which may be empty or lead elsewhere.
func segments(names ...string) (path string, err error) {
	for _, name := range names {
		if name == "" || name == "." || name == ".." {
			err = errors.New("the account, project or repository is not named")
		}
		path += "/" + url.PathEscape(name)
	}
	return path, err
}

// filePath escapes a path in a repository.
func filePath(path string) string {
	escaped, _ := segments(strings.Split(strings.Trim(path, "/"), "/")...) // The host says if it is none.
	return escaped
}

// gitHubApp returns the credentials in the repo-creds Secret of that name.
func (r *run) gitHubApp(name string) (settings.Credentials, error) {
	at := slices.IndexFunc(r.env.Templates, func(t settings.Repository) bool {
		return t.SecretName == name && (t.Project == "" || t.Project == r.env.Project)
	})
	if at < 0 || r.env.Templates[at].GitHubAppPrivateKey == "" {
		return settings.Credentials{}, fmt.Errorf("appSecretName: %s is no repo-creds Secret with a GitHub App that this ApplicationSet's project may use", name)
	}
	return r.env.Templates[at].Credentials, r.env.Templates[at].Err
}

// signInAsApp gives s the token of an installation, and returns the address of the API. owner is an organization, or a repository's path.
func (r *run) signInAsApp(ctx context.Context, s *server, secretName, address, owner string) (string, error) {
	app, err := r.gitHubApp(secretName)
	if err != nil {
		return "", err
	}
	own, asked := gitHubAPI(app.GitHubAppEnterpriseBaseURL), gitHubAPI(cmp.Or(address, app.GitHubAppEnterpriseBaseURL))
	if asked != own && !slices.Contains(r.env.Params.SCMProviders, address) {
		return "", fmt.Errorf("the GitHub App of %s is for %s; set githubAppEnterpriseBaseUrl in that Secret to use it with this api", secretName, own)
	}
	app.GitHubAppEnterpriseBaseURL = asked
	token, err := credentials.ForRepository(app, owner, s.do).Token(ctx)
	s.token.Bearer = token.Password
	return asked, err
}
