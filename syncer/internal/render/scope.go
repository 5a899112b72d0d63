package render

import (
	"context"
	"errors"
	"path"
	"strings"

	"headway/syncer/api"
	"headway/syncer/internal/source"
)

// scope returns the state of all that the app's manifest-generate-paths annotation names in a git source, or "" if it has none.
func (c *call) scope(ctx context.Context, position int) (string, error) {
	paths, s := strings.TrimSpace(c.App.Annotations[api.AnnotationGeneratePaths]), c.Sources[position]
	if paths == "" || specOf(s).Protocol != source.Git {
		return "", nil
	}
	state := []byte(paths)
	for name := range strings.SplitSeq(paths, ";") {
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		if !path.IsAbs(name) {
			name = s.Path + "/" + name
		}
		var err error
		if state, err = appendMatches(ctx, state, c.trees[position], "", path.Join(".", name)); err != nil {
			return "", err
		}
	}
	return string(state), nil
}

// appendMatches appends the path and content hash of each file or folder below dir that pattern matches.
func appendMatches(ctx context.Context, state []byte, tree *source.Tree, dir, pattern string) ([]byte, error) {
	node, err := tree.Stat(ctx, dir)
	switch {
	case errors.Is(err, source.ErrOutside) || errors.Is(err, source.ErrLinkLoop) || err == nil && node.Kind == source.Missing:
		return state, nil
	case err != nil:
		return nil, err
	case pattern == "":
		return append(append(append(state, 0), dir...), node.ID...), nil
	case node.Kind != source.Folder:
		return state, nil
	}
	step, rest, _ := strings.Cut(pattern, "/")
	if !strings.ContainsAny(step, `*?[\`) {
		return appendMatches(ctx, state, tree, path.Join(dir, step), rest)
	}
	listing, err := node.List()
	if err != nil {
		return nil, err
	}
	for _, entry := range listing.Entries {
		if matches, _ := path.Match(step, entry.Name); matches {
			if state, err = appendMatches(ctx, state, tree, path.Join(dir, entry.Name), rest); err != nil {
				return nil, err
			}
		}
	}
	return state, nil
}
