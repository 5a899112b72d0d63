package render

import (
	"context"
	"errors"
	"path"
	"strings"

	"k8s.io/apimachinery/pkg/api/equality"

	"headway/syncer/api"
	"headway/syncer/internal/source"
	"headway/syncer/model"
)

// treeToRender skips the commits that change none of the app's manifest-generate-paths. The commit that was last
// deployed stands for them, and it is read from the Application, so that every process renders the same one.
func (c *call) treeToRender(ctx context.Context, position int) (*source.Tree, error) {
	head, spec := c.trees[position], source.SpecOf(c.Sources[position])
	paths := strings.TrimSpace(c.App.Annotations[api.AnnotationGeneratePaths])
	if paths == "" || c.Exact || spec.Protocol != source.Git {
		return head, nil
	}
	deployed := lastDeployed(&c.App.Status, c.Sources, position)
	c.mu.Lock()
	if c.Hard {
		c.standIn(deployed, head.Revision.ID)
	}
	commit, replaced := c.standsFor[deployed]
	c.mu.Unlock()
	if !replaced {
		commit = deployed
	}
	if spec.Revision = commit; deployed == "" || commit == "" || commit == head.Revision.ID {
		return head, nil
	}
	earlier, err := c.pass.Open(ctx, spec)
	if err != nil && (ctx.Err() != nil || errors.As(err, new(*model.Fault)) || errors.Is(err, source.ErrDamaged)) {
		return nil, err
	}
	if err != nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.standIn(deployed, "") // A forced push has removed it.
		return head, nil
	}
	before, errBefore := scopeOf(ctx, earlier, c.Sources[position], paths)
	now, errNow := scopeOf(ctx, head, c.Sources[position], paths)
	if err := errors.Join(errBefore, errNow); err != nil || before != now {
		return head, err
	}
	// What is reported as a signed commit must not be rendered from one that is not.
	if problems, _, err := c.problemsOf(ctx, position, earlier); len(problems) > 0 || err != nil {
		return head, err
	}
	return earlier, nil
}

// standIn needs the session's lock.
func (c *call) standIn(deployed, commit string) {
	if c.standsFor == nil || len(c.standsFor) > keptPerSource*len(c.Sources) {
		c.standsFor = map[string]string{}
	}
	c.standsFor[deployed] = commit
}

// lastDeployed returns the revision of one source in the last sync of all objects, or "" if that had other sources.
func lastDeployed(status *api.ApplicationStatus, sources []api.Source, position int) string {
	var synced []api.Source
	var revisions []string
	if n := len(status.History); n > 0 {
		synced, revisions = status.History[n-1].AllSources(), status.History[n-1].AllRevisions()
	}
	if state := status.OperationState; state != nil && state.SyncResult != nil && len(state.SyncResult.AllRevisions()) > 0 {
		if sync := state.Operation.Sync; sync != nil && len(sync.Resources) == 0 && len(sync.Manifests) == 0 {
			synced, revisions = state.SyncResult.AllSources(), state.SyncResult.AllRevisions()
		}
	}
	if len(revisions) != len(sources) || !equality.Semantic.DeepEqual(synced, sources) {
		return ""
	}
	return revisions[position]
}

// scopeOf returns the state of all that the annotation's paths name in a tree.
func scopeOf(ctx context.Context, tree *source.Tree, s api.Source, paths string) (string, error) {
	state := []byte(paths)
	for name := range strings.SplitSeq(paths, ";") {
		if name = strings.TrimSpace(name); name == "" {
			continue
		}
		if !path.IsAbs(name) {
			name = s.Path + "/" + name
		}
		var err error
		if state, err = appendMatches(ctx, state, tree, "", path.Join(".", name)); err != nil {
			return "", err
		}
	}
	return string(state), nil
}

// appendMatches appends the path and content hash of each file or directory below dir that pattern matches.
func appendMatches(ctx context.Context, state []byte, tree *source.Tree, dir, pattern string) ([]byte, error) {
	node, err := tree.Stat(ctx, dir)
	switch {
	case errors.Is(err, source.ErrOutside) || errors.Is(err, source.ErrLinkLoop) || err == nil && node.Kind == source.Missing:
		return state, nil
	case err != nil:
		return nil, err
	case pattern == "":
		return append(append(append(state, 0), dir...), node.ID...), nil
	case node.Kind != source.Directory:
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
