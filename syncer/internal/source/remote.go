package source

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
)

// remote is where a repository is, and what is needed to reach it.
type remote struct {
	kind Protocol
	url  *url.URL // with no password
	// name is the URL as it was written, with no credentials.
	name   string
	config settings.Repository
	// revision is set for a registry, where each tag or range is asked about on its own.
	revision   string
	isChart    bool
	layerTypes []string
	knownHosts []byte
	// borrowed says that the credentials are those of the parent of a submodule or a remote base.
	borrowed bool
	// public says that only what anyone could fetch may be fetched.
	public bool
	// credentials is a digest of them.
	credentials string
	// key is equal for remotes that may share everything, and storeKey for those that may share git objects.
	key, storeKey string
	*client
}

func locate(spec Spec, s *settings.Snapshot, project string) (*remote, error) {
	if spec.public {
		return locatePublic(spec, s)
	}
	var config settings.Repository
	if spec.Protocol != URL {
		config = s.Repository(spec.URL, project)
	}
	if spec.Protocol == Chart && config.SecretName == "" {
		// A Secret for a registry often names the chart too.
		if own := s.Repository(strings.TrimRight(spec.URL, "/")+"/"+spec.Chart, project); own.SecretName != "" {
			config = own
		}
	}
	config.URL = spec.URL
	at, err := newRemote(spec, config, s)
	if err != nil {
		return nil, fmt.Errorf("repository %s: %w", api.Redact(spec.URL), err)
	}
	// A user's name alone, as in the URLs that Azure DevOps and Bitbucket show, is no credential.
	if spec.parent == "" || config.Auth() != "" || at.config.Password != "" {
		return at, nil
	}
	parent, err := locate(Spec{URL: spec.parent}, s, project)
	if err != nil || parent.config.Auth() == "" || !sameOrigin(parent.url, at.url) {
		return at, nil
	}
	// The parent's way to the host comes with its credentials.
	own := config
	config = parent.config
	config.URL, config.Name, config.SecretName, config.EnableLFS = own.URL, own.Name, own.SecretName, own.EnableLFS || config.EnableLFS
	if at, err = newRemote(spec, config, s); err != nil {
		return nil, err
	}
	at.borrowed, at.key = true, digestOf(at.key, "borrowed")
	return at, nil
}

func newRemote(spec Spec, config settings.Repository, s *settings.Snapshot) (*remote, error) {
	if config.Err != nil {
		return nil, config.Err
	}
	at := &remote{kind: spec.Protocol, name: api.Redact(spec.URL), config: config, knownHosts: s.KnownHosts}
	address := strings.TrimSpace(spec.URL)
	scheme, rest, hasScheme := strings.Cut(address, "://")
	if spec.Protocol == Chart && (!hasScheme || scheme == "oci" || config.EnableOCI) {
		at.kind, at.isChart = OCI, true
		at.config.InsecureOCIForceHTTP = config.InsecureOCIForceHTTP || hasScheme && scheme == "http"
		address = "oci://" + strings.TrimRight(cmp.Or(rest, address), "/") + "/" + spec.Chart
	}
	if err := at.setURL(address); err != nil {
		return nil, err
	}
	if at.kind == OCI {
		at.revision, at.layerTypes = spec.Revision, s.Params.OCILayerTypes
	}
	credentials := fmt.Sprintf("%#v", at.config.Credentials)
	at.credentials, at.storeKey = digestOf(credentials), digestOf(at.url.String(), credentials)
	c := at.config
	at.key = digestOf(at.storeKey, at.kind, at.revision, at.isChart, at.layerTypes, s.KnownHosts, s.TLSCerts, c.Name, c.Project, c.SecretName,
		c.Insecure, c.InsecureIgnoreHostKey, c.EnableLFS, c.InsecureOCIForceHTTP, c.Proxy, c.NoProxy)
	at.client = newClient(at, s.TLSCerts)
	return at, nil
}

var schemes = map[Protocol][]string{Git: {"https", "http", "ssh"}, Chart: {"https", "http"}, OCI: {"oci"}, URL: {"https", "http"}}

func (at *remote) setURL(address string) error {
	parsed, err := parseURL(address)
	if err != nil {
		return err
	}
	if !slices.Contains(schemes[at.kind], parsed.Scheme) {
		return fmt.Errorf("the scheme %s is not supported here; use %s", parsed.Scheme, strings.Join(schemes[at.kind], " or "))
	}
	// A project permits a URL as it is written, so it must lead where it seems to.
	if slices.Contains(strings.Split(parsed.Path, "/"), "..") {
		return errors.New(`its path has ".." in it`)
	}
	if parsed.Scheme == "ssh" {
		parsed.User = url.User(cmp.Or(parsed.User.Username(), at.config.Username, "git"))
	} else if user := parsed.User; user != nil {
		if parsed.User = nil; at.config.Auth() == "" {
			at.config.Username = user.Username()
			at.config.Password, _ = user.Password()
		}
	}
	if parsed.Scheme == "oci" {
		if parsed.Scheme = "https"; at.config.InsecureOCIForceHTTP {
			parsed.Scheme = "http"
		}
	}
	at.url = parsed
	return nil
}

func digestOf(parts ...any) string {
	sum := sha256.New()
	for _, part := range parts {
		_, _ = fmt.Fprintf(sum, "%x;", part)
	}
	return fmt.Sprintf("%x", sum.Sum(nil))
}

func (at *remote) hostPort() string { return hostPort(at.url) }

func (at *remote) driver(hub *Hub) driver {
	at.rateLimits = &hub.rateLimits
	files := scratch{hub.disk, hub.limits}
	switch at.kind {
	case Chart:
		return &chartRepo{remote: at, scratch: files}
	case OCI:
		return &registry{remote: at, scratch: files}
	case URL:
		return &plainFile{remote: at, scratch: files}
	default:
		return newGitRepo(at, hub)
	}
}
