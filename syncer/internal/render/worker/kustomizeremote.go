package worker

import (
	"cmp"
	"errors"
	"net/url"
	"path"
	"regexp"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/source"
)

var (
	// remoteForm covers all that Kustomize would hand to git.
	remoteForm = regexp.MustCompile(`(?i)^(?:git::)?(?:[a-z]+://|[a-z][a-z0-9-]*@|github\.com[/:])`)
	remoteHost = regexp.MustCompile(`(?i)^(?:git::)?(?:([a-z]+://[^/]+/)|([a-z][a-z0-9-]*@[^/:]+)[/:]|github\.com[/:])(.+)$`)
	// repoEnds are the ways to mark where the repository ends and the directory begins, strongest first.
	repoEnds = []*regexp.Regexp{
		regexp.MustCompile(`^(.*?_git/[^/]+)(.*)$`),
		regexp.MustCompile(`^(.*?)/(/.*)$`),
		regexp.MustCompile(`^(.*?\.git)(/.*|)$`),
	}
	ownerAndName = regexp.MustCompile(`^([^/]+/[^/]+)(.*)$`)
)

func isRemote(entry string) bool { return remoteForm.MatchString(entry) }

// remoteBase is a directory of a git repository, as a kustomization writes it.
type remoteBase struct {
	url, dir, revision string
	// marked says that it can only be a repository, and not the URL of a file.
	marked bool
}

func parseRemote(entry string) (remoteBase, bool) {
	address, rawQuery, _ := strings.Cut(entry, "?")
	parts := remoteHost.FindStringSubmatch(address)
	if parts == nil {
		return remoteBase{}, false
	}
	host := cmp.Or(parts[1], "https://github.com/")
	if parts[2] != "" {
		host = parts[2] + ":"
	}
	query, _ := url.ParseQuery(rawQuery)
	base := remoteBase{revision: cmp.Or(query.Get("ref"), query.Get("version")), marked: true}
	split := ownerAndName.FindStringSubmatch(parts[3])
	for i, end := range repoEnds {
		if found := end.FindStringSubmatch(parts[3]); found != nil {
			split = found
			break
		}
		base.marked = i+1 < len(repoEnds) || !strings.HasPrefix(address, "http")
	}
	if split == nil || split[1] == "" {
		return remoteBase{}, false
	}
	base.url, base.dir = host+split[1], path.Join(".", split[2])
	return base, true
}

// openRemote returns the tree and directory of a remote base. It returns no tree for the URL of a file, which Kustomize reads itself.
func (b kustomizeTool) openRemote(entry string) (*tree, string, error) {
	base, ok := parseRemote(entry)
	if isHTTP := strings.HasPrefix(entry, "http://") || strings.HasPrefix(entry, "https://"); isHTTP && !base.marked {
		address, _, _ := strings.Cut(entry, "?")
		if !ok || slices.Contains(manifestExtensions, path.Ext(address)) {
			return nil, "", b.checkRemoteFile(entry)
		}
		if b.sniff(entry) {
			return nil, "", nil
		}
	}
	if !ok {
		return nil, "", errors.New(api.Redact(entry) + " is not of the form https://host/repository//directory?ref=revision")
	}
	t, err := b.open(source.Spec{URL: base.url, Revision: base.revision}, api.Redact(base.url)+"/")
	return t, base.dir, err
}

func (b kustomizeTool) sniff(url string) bool {
	return b.ask(Query{Op: Sniff, Path: url}).Kind == source.File
}

func (b kustomizeTool) checkRemoteFile(url string) error {
	file, err := b.openURL(url)
	if err == nil && !b.sniff(url) {
		err = errors.New(file.name + ": the server has no such manifest, or needs credentials for it")
	}
	return err
}
