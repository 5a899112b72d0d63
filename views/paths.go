package views

import (
	"context"
	"hash/fnv"
	"net/url"
	"strconv"
	"strings"

	"headway/static"
	"headway/syncer/model"
)

// href puts the base path before a path of the dashboard.
func href(ctx context.Context, path string) string { return frameOf(ctx).Base + path }

// AppPath is the page of an app.
func AppPath(id string) string { return "/apps/" + url.PathEscape(id) }

// resourcePath is the page of an app, with the drawer open on one object.
func resourcePath(app string, ref model.Ref) string { return With(AppPath(app), "node", ref.Key()) }

// OperationPath is the timeline of an operation.
func OperationPath(id string) string { return "/history/" + url.PathEscape(id) }

// SetPath is the page of an ApplicationSet.
func SetPath(name string) string { return "/sets/" + url.PathEscape(name) }

// With sets query parameters, given as names and values in turn. An empty value removes one.
func With(path string, pairs ...string) string {
	path, rawQuery, _ := strings.Cut(path, "?")
	query, _ := url.ParseQuery(rawQuery) // What cannot be read is left out.
	for i := 0; i+1 < len(pairs); i += 2 {
		query.Del(pairs[i])
		if pairs[i+1] != "" {
			query.Set(pairs[i], pairs[i+1])
		}
	}
	if len(query) == 0 {
		return path
	}
	// A slash is safe in a query, and keeps the address of an object readable.
	return path + "?" + strings.ReplaceAll(query.Encode(), "%2F", "/")
}

// Key is a short name for any text, safe in an element's id and in a URL.
func Key(text string) string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(text)) // A hash takes any write.
	return strconv.FormatUint(hash.Sum64(), 36)
}

// here is the address of the present page, with some parameters changed.
func here(ctx context.Context, pairs ...string) string {
	return href(ctx, With(frameOf(ctx).View, pairs...))
}

func asset(ctx context.Context, name string) string { return href(ctx, static.Path(name)) }

// isWebURL reports whether text from a cluster or a repository may become a link.
func isWebURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Host != ""
}

// commitURL is where the common git hosts show a commit. It is empty for any other host.
func commitURL(repository, commit string) string {
	if rest, ok := strings.CutPrefix(repository, "git@"); ok {
		repository = "ssh://" + strings.Replace(rest, ":", "/", 1)
	}
	u, err := url.Parse(repository)
	if err != nil || !isCommit(commit) {
		return ""
	}
	page := url.URL{Scheme: "https", Host: u.Hostname(), Path: strings.TrimSuffix(strings.TrimSuffix(u.Path, "/"), ".git")}
	switch host, _, _ := strings.Cut(page.Host, "."); host {
	case "github", "gitlab", "gitea", "codeberg":
		return page.JoinPath("commit", commit).String()
	case "bitbucket":
		return page.JoinPath("commits", commit).String()
	}
	return ""
}
