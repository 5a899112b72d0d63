package settings

import (
	"net/url"
	"path"
	"regexp"
	"strings"
)

// scpLike is git's short form for SSH, user@host:path. A template may stop after the host.
var scpLike = regexp.MustCompile(`^([^/@:]+@[^/:]+)(?:[:/]/?(.*))?$`)

// NormalizeURL gives the form in which repository URLs are compared: lower case, with no ".git" or
// final slash, and with git@host:path as ssh://git@host/path. It is not a URL to fetch from.
func NormalizeURL(address string) string {
	address = strings.ToLower(strings.TrimSpace(address))
	address = scpLike.ReplaceAllString(address, "ssh://$1/$2")
	return strings.TrimSuffix(strings.TrimRight(address, "/"), ".git")
}

// Place is where a URL really leads, however it is spelled.
type Place struct {
	Scheme string
	// Host has a port only when that is not the scheme's own.
	Host string
	// Path is decoded, has no dot segments, and is empty or begins with a slash.
	Path string
}

var defaultPorts = map[string]string{"https": "443", "http": "80", "ssh": "22", "oci": "443", "git": "9418"}

// PlaceOf parses a repository URL. One with no scheme is an OCI registry. It returns false for what is no URL.
func PlaceOf(address string) (Place, bool) {
	address = NormalizeURL(address)
	if !strings.Contains(address, "://") {
		address = "oci://" + address
	}
	parsed, err := url.Parse(address)
	if err != nil {
		return Place{}, false
	}
	return Place{
		Scheme: parsed.Scheme,
		Host:   strings.TrimSuffix(parsed.Host, ":"+defaultPorts[parsed.Scheme]),
		Path:   strings.TrimSuffix(strings.TrimSuffix(path.Clean("/"+strings.ToLower(parsed.Path)), "/"), ".git"),
	}, true
}

// contains matches on whole segments, so that /team is not a prefix of /team-two.
func (p Place) contains(other Place) bool {
	return p.Scheme == other.Scheme && p.Host == other.Host && strings.HasPrefix(other.Path+"/", p.Path+"/")
}
