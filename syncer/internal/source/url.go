package source

import (
	"cmp"
	"errors"
	"net"
	"net/url"
	"path"
	"regexp"
	"strings"

	"headway/syncer/internal/config/settings"
)

var (
	scpLike   = regexp.MustCompile(`^([^/@:?#%]+)@([^/:]+):(.*)$`)
	plainHost = regexp.MustCompile(`^[\w.:-]+$`)
)

// parseURL reads git's short form for SSH too. Its path is relative to the user's home, and so keeps no leading slash.
func parseURL(address string) (*url.URL, error) {
	address = strings.TrimSpace(address)
	parsed, err := url.Parse(address)
	if parts := scpLike.FindStringSubmatch(address); parts != nil {
		parsed, err = &url.URL{Scheme: "ssh", User: url.User(parts[1]), Host: parts[2], Path: parts[3]}, nil
	}
	if err != nil || parsed.Hostname() == "" {
		return nil, errors.New("it is not a URL with a scheme and a host, such as https://git.example/shop.git")
	}
	// Projects and credentials know a host by its lower case. That of "İ" is "i", but DNS takes it for another letter.
	if !plainHost.MatchString(parsed.Hostname()) {
		return nil, errors.New("its host may hold only a-z, digits, dots and dashes; write an international name in its xn-- form")
	}
	return parsed, nil
}

func hostPort(u *url.URL) string {
	port := cmp.Or(u.Port(), map[string]string{"https": "443", "http": "80", "ssh": "22"}[u.Scheme])
	return net.JoinHostPort(strings.ToLower(u.Hostname()), port)
}

// sameOrigin counts the usual step up from port 80 to port 443 as staying.
func sameOrigin(from, to *url.URL) bool {
	if from.Scheme == "http" && to.Scheme == "https" && from.Port() == "" && to.Port() == "" {
		return from.Hostname() == to.Hostname()
	}
	return from.Scheme == to.Scheme && hostPort(from) == hostPort(to)
}

// relativeURL resolves "../lib.git" as git does, taking the parent's URL for a directory.
func relativeURL(parent, url string) string {
	if !strings.HasPrefix(url, "./") && !strings.HasPrefix(url, "../") {
		return url
	}
	if parts := scpLike.FindStringSubmatch(parent); parts != nil {
		return parts[1] + "@" + parts[2] + ":" + path.Join(parts[3], url)
	}
	scheme, rest, _ := strings.Cut(parent, "://")
	host, dir, _ := strings.Cut(rest, "/")
	return scheme + "://" + host + path.Join("/", dir, url)
}

// SameRepository says whether two URLs differ only in scheme, user, port or spelling.
func SameRepository(a, b string) bool { return pushName(a) == pushName(b) }

// pushName is a repository's host and path. Git hosts give SSH an alias of their own name, and Azure DevOps another path.
func pushName(address string) string {
	place, _ := settings.PlaceOf(address)
	host := (&url.URL{Host: place.Host}).Hostname()
	host = strings.TrimPrefix(strings.TrimPrefix(host, "ssh."), "altssh.")
	if host == "dev.azure.com" {
		return host + strings.Replace(strings.TrimPrefix(place.Path, "/v3"), "/_git/", "/", 1)
	}
	return host + place.Path
}
