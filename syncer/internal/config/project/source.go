package project

import (
	"cmp"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/model"
	"headway/syncer/pattern"
)

// Source refuses a repository that the project does not allow.
func (r *Rules) Source(address string) error {
	return model.WithHeadline(r.source(address), "application repo %s is not permitted in project '%s'", api.Redact(address), r.name)
}

func (r *Rules) source(address string) error {
	allowed := false
	for _, entry := range r.spec.SourceRepos {
		glob, deny := strings.CutPrefix(entry, "!")
		if deny && leadsTo(glob, address) {
			return r.refuse("sourceRepos", "denies the repository %s, by %q", api.Redact(address), api.Redact(entry))
		}
		allowed = allowed || deny || fitsURL(glob, address)
	}
	if allowed {
		return nil
	}
	refusal := r.refuse("sourceRepos", "does not allow the repository %s", api.Redact(address))
	if r.onlyListed {
		return refusal
	}
	return unlistedError{refusal}
}

// onlyListed errs on the strict side for a value such as "yes".
func onlyListed(project *api.AppProject) bool {
	value, set := project.Annotations[api.AnnotationOnlyListedSources]
	return set && value != "false"
}

type unlistedError struct{ error }

func (e unlistedError) Unwrap() error { return e.error }

// IsUnlisted reports whether Source refused a repository only because no entry fits it. A render may still reach it if it is public.
func IsUnlisted(err error) bool { return errors.As(err, new(unlistedError)) }

// SourcesOf returns rules that are good only for Source and Signing, for a question that is about no one app.
func SourcesOf(s *settings.Snapshot, name string) (*Rules, error) {
	project, ok := s.Project(cmp.Or(name, api.DefaultProject))
	if !ok {
		return nil, model.Errorf(model.NotFound, "project %s does not exist", name)
	}
	r := &Rules{name: project.Name, spec: &project.Spec, settings: s, onlyListed: onlyListed(project)}
	return r, cmp.Or(s.Unsafe, r.checkPatterns())
}

// query is that of a file's URL, where it has no say in the host or the path.
var query = regexp.MustCompile(`^(https?://[^?]*)\?.*$`)

// fitsURL is for allowing, so it takes the address as written, and nothing that could lead out of the glob:
// a dot segment, or a ? or # that ends the host or path early.
func fitsURL(glob, address string) bool {
	if glob == "*" || glob == address || glob == pattern.Quote(address) {
		return true
	}
	address = query.ReplaceAllString(address, "$1")
	decoded, err := url.PathUnescape(address)
	if err != nil || strings.ContainsAny(address, "?#") || slices.Contains(strings.Split(decoded, "/"), "..") {
		return false
	}
	return pattern.MatchPath(matchable(glob), matchable(address))
}

// leadsTo is for denying, so it also sees through a user name, a default port, escapes and dot segments.
func leadsTo(glob, address string) bool {
	if glob == "*" || pattern.MatchPath(matchable(glob), matchable(address)) {
		return true
	}
	place, ok := settings.PlaceOf(address)
	if !ok {
		return false
	}
	scheme, rest, hasScheme := strings.Cut(settings.NormalizeURL(glob), "://")
	if !hasScheme {
		scheme, rest = "oci", scheme
	}
	return pattern.Match(scheme, place.Scheme) && pattern.MatchPath(user.ReplaceAllString(rest, ""), place.Host+place.Path)
}

// matchable leaves out the scheme of SSH, so that a glob such as *github.com/org/* fits git@github.com:org/x.
func matchable(address string) string {
	return strings.TrimPrefix(settings.NormalizeURL(address), "ssh://")
}

var user = regexp.MustCompile(`^[^/]*@`)
