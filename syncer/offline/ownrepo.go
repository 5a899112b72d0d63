package offline

import (
	"maps"
	"path"
	"slices"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
)

// guessRepository is for a directory with no git remote. It stands in for the one repository that most of its paths are said to be in.
func (c *directoryCheck) guessRepository() {
	if len(c.local.remotes) > 0 || c.guessedAt == len(c.inv.subjects) {
		return
	}
	c.guessedAt = len(c.inv.subjects)
	votes := map[string]int{}
	for _, s := range c.inv.subjects {
		for _, src := range s.sources() {
			// The top of a repository is in every directory, so it counts for less.
			if dir := path.Clean(src.Path); src.Chart == "" && dir != "." && c.exists(dir) {
				votes[settings.NormalizeURL(src.RepoURL)] += 2
			} else if src.Chart == "" && s.set != nil {
				votes[settings.NormalizeURL(src.RepoURL)]++
			}
		}
	}
	urls := slices.SortedFunc(maps.Keys(votes), func(a, b string) int { return votes[b] - votes[a] })
	if len(urls) == 1 || len(urls) > 1 && votes[urls[0]] > votes[urls[1]] {
		c.local.remotes = urls[:1]
		c.inv.note("The directory has no git remote, and was taken for %s. If it is another repository, pass --repo.", api.Redact(urls[0]))
	}
}

// sources are an app's, or those of a set's template.
func (s *subject) sources() []api.Source {
	switch {
	case s.app != nil:
		return s.app.Spec.AllSources()
	case s.set != nil:
		return s.set.Spec.Template.Spec.AllSources()
	}
	return nil
}

// isAt reports whether the checkout stands for a revision: the default branch, which it is a draft of, or the one that it is at.
func (c *directoryCheck) isAt(revision string) bool {
	return slices.Contains([]string{"", "HEAD", "main", "master", c.local.branch, c.local.head}, revision)
}
