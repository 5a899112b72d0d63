package settings

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"headway/syncer/api"
)

// Repository is how to reach a repository. It holds credentials, and must reach no reply or log.
type Repository struct {
	URL string
	// Type is "git", "helm" or "oci".
	Type          string
	Name, Project string
	// SecretName is empty for a repository with no Secret of its own.
	SecretName string
	// TemplateName is the Secret of a wider URL that gave the credentials, if one did.
	TemplateName string
	Credentials
	Insecure, InsecureIgnoreHostKey bool
	EnableLFS                       bool
	EnableOCI, InsecureOCIForceHTTP bool
	Proxy, NoProxy                  string
	PullRequests                    PullRequests
	// Err says why the Secret cannot be used.
	Err error
	// Shown is what its own Secret says, without credentials.
	Shown api.Repository

	place Place
}

// Credentials sign in to a repository.
type Credentials struct {
	Username, Password, BearerToken      string
	SSHPrivateKey                        string
	TLSClientCertData, TLSClientCertKey  string
	GitHubAppID, GitHubAppInstallationID int64
	GitHubAppPrivateKey                  string
	GitHubAppEnterpriseBaseURL           string
	GCPServiceAccountKey                 string
	Azure                                AzureIdentity
	// ECRRegion is set for a registry of AWS whose Secret has no other credentials.
	ECRRegion string
}

// String keeps credentials out of logs and errors.
func (r Repository) String() string { return r.place.Scheme + "://" + r.place.Host + r.place.Path }

// Auth names the sort of credential. It is empty when there is none.
func (c Credentials) Auth() string {
	switch {
	case c.SSHPrivateKey != "":
		return "SSH key"
	case c.GitHubAppPrivateKey != "":
		return "GitHub App"
	case c.GCPServiceAccountKey != "":
		return "Google account"
	case c.Azure.WorkloadIdentity || c.Azure.ClientSecret != "":
		return "Azure identity"
	case c.ECRRegion != "":
		return "AWS identity"
	case c.BearerToken != "":
		return "token"
	case c.Username != "" || c.Password != "":
		return "password"
	case c.TLSClientCertData != "":
		return "client certificate"
	}
	return ""
}

// Repository returns how an app of this project reaches url, which it keeps as the URL.
// The project's own Secret wins over one with no project, and another project's is never used.
// Without credentials there, those of the longest template that contains the URL apply.
// Failing that, the Secret of a registry serves as the template of all that is below it.
func (s *Snapshot) Repository(url, project string) Repository {
	place, ok := PlaceOf(url)
	repo := Repository{Type: "git", place: place}
	if own := best(s.Repositories, project, func(p Place) bool { return ok && p == place }); own != nil {
		repo = *own
	}
	repo.URL = url
	if repo.Auth() != "" || repo.Err != nil {
		return repo
	}
	contains := func(p Place) bool { return ok && p.contains(place) }
	template := best(s.Templates, project, contains)
	if template == nil && repo.SecretName == "" && place.Scheme == "oci" {
		template = best(s.Repositories, project, contains)
	}
	if template != nil {
		repo.inherit(template)
	}
	if repo.Auth() == "" && repo.SecretName+repo.TemplateName != "" {
		repo.ECRRegion = api.ECRRegion(place.Host)
	}
	return repo
}

// TemplateByPrefix names a template whose URL is a plain prefix of url, which is all that Argo CD asks of it.
func (s *Snapshot) TemplateByPrefix(url string) string {
	for _, template := range s.Templates {
		if template.Auth() != "" && strings.HasPrefix(NormalizeURL(url), NormalizeURL(template.URL)) {
			return template.SecretName
		}
	}
	return ""
}

func best(candidates []Repository, project string, fits func(Place) bool) *Repository {
	var found *Repository
	for i := range candidates {
		c := &candidates[i]
		if (c.Project != "" && c.Project != project) || !fits(c.place) {
			continue
		}
		if found == nil || cmp.Or(len(c.place.Path)-len(found.place.Path), len(c.Project)-len(found.Project)) > 0 {
			found = c
		}
	}
	return found
}

func (r *Repository) inherit(template *Repository) {
	r.Credentials, r.TemplateName, r.Err = template.Credentials, template.SecretName, template.Err
	r.Proxy, r.NoProxy = cmp.Or(r.Proxy, template.Proxy), cmp.Or(r.NoProxy, template.NoProxy)
	r.PullRequests = cmp.Or(r.PullRequests, template.PullRequests)
	r.EnableOCI = r.EnableOCI || template.EnableOCI
	r.InsecureOCIForceHTTP = r.InsecureOCIForceHTTP || template.InsecureOCIForceHTTP
	if r.SecretName == "" {
		r.Type = template.Type
	}
}

func (s *Snapshot) appendRepository(list []Repository, secret *corev1.Secret) []Repository {
	keys := &secretKeys{secret: secret}
	repo := readRepository(keys)
	place, ok := PlaceOf(repo.URL)
	if !ok || repo.URL == "" {
		s.problem(keys.errorf("url is missing or is not a URL"))
		return list
	}
	if repo.Type != "git" && repo.Type != "helm" && repo.Type != "oci" {
		keys.fail("type is %q, not git, helm or oci", repo.Type)
	}
	repo.place, repo.Err, repo.Shown = place, keys.err, shownRepository(repo, &secretKeys{secret: secret})
	if repo.Err != nil {
		s.problem(repo.Err)
	}
	// A mistake in these must not keep the repository from being read.
	var err error
	if repo.PullRequests, err = readPullRequests(&secretKeys{secret: secret}); err != nil {
		s.problem(err)
	}
	return append(list, repo)
}

func readRepository(keys *secretKeys) Repository {
	return Repository{
		URL: keys.text("url"), Type: cmp.Or(keys.text("type"), "git"),
		Name: keys.text("name"), Project: keys.text("project"), SecretName: keys.secret.Name,
		Credentials: Credentials{
			Username: keys.line("username"), Password: keys.line("password"), BearerToken: keys.text("bearerToken"),
			SSHPrivateKey:     keys.raw("sshPrivateKey"),
			TLSClientCertData: keys.raw("tlsClientCertData"), TLSClientCertKey: keys.raw("tlsClientCertKey"),
			GitHubAppID: keys.number("githubAppID"), GitHubAppInstallationID: keys.number("githubAppInstallationID"),
			GitHubAppPrivateKey:        keys.raw("githubAppPrivateKey"),
			GitHubAppEnterpriseBaseURL: keys.text("githubAppEnterpriseBaseUrl"),
			GCPServiceAccountKey:       keys.text("gcpServiceAccountKey"), Azure: readAzureIdentity(keys),
		},
		Insecure: keys.flag("insecure"), InsecureIgnoreHostKey: keys.flag("insecureIgnoreHostKey"),
		EnableLFS: keys.flag("enableLfs"),
		EnableOCI: keys.flag("enableOCI"), InsecureOCIForceHTTP: keys.flag("insecureOCIForceHttp"),
		Proxy: keys.text("proxy"), NoProxy: keys.text("noProxy"),
	}
}

// secretKeys reads the keys of a Secret, and keeps the first failure. No error quotes a value that could be secret.
type secretKeys struct {
	secret *corev1.Secret
	err    error
}

func (k *secretKeys) errorf(format string, args ...any) error {
	return fmt.Errorf("%s Secret %s: %s", cmp.Or(k.secret.Labels[LabelSecretType], k.secret.Labels[LabelOwnSecretType]), k.secret.Name, fmt.Sprintf(format, args...))
}

func (k *secretKeys) fail(format string, args ...any) {
	if k.err == nil {
		k.err = k.errorf(format, args...)
	}
}

// raw also reads stringData, which a Secret from a checkout still has.
func (k *secretKeys) raw(key string) string {
	return cmp.Or(k.secret.StringData[key], string(k.secret.Data[key]))
}

func (k *secretKeys) text(key string) string { return strings.TrimSpace(k.raw(key)) }

// line drops the line end that echo and editors add, and keeps spaces, which a password may have.
func (k *secretKeys) line(key string) string { return strings.TrimRight(k.raw(key), "\r\n") }

func (k *secretKeys) flag(key string) bool {
	value, err := strconv.ParseBool(cmp.Or(k.text(key), "false"))
	if err != nil {
		k.fail("%s is not true or false", key)
	}
	return value
}

func (k *secretKeys) number(key string) int64 {
	value, err := strconv.ParseInt(cmp.Or(k.text(key), "0"), 10, 64)
	if err != nil {
		k.fail("%s is not a whole number", key)
	}
	return value
}
