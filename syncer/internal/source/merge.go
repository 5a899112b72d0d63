package source

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"headway/syncer/api"
	"headway/syncer/model"
)

// Merge is what a branch would hold if a revision were merged into it. It is never changed.
type Merge struct {
	Head, Base, MergeBase model.Revision
	Branch                string
	// Own means that a branch of the repository itself is at Head, so it is no fork's.
	Own bool
	// Conflicts are the paths that both sides have changed in ways that do not fit together. They are as Head has them.
	Conflicts []string

	url           string
	isDefault     bool
	before, after *Tree
}

// Merge merges a revision into a branch, or with none into the default one. The result stays in memory.
func (p *Pass) Merge(ctx context.Context, url, revision, branch string) (*Merge, error) {
	branch = strings.TrimPrefix(branch, branchRefs)
	name := "HEAD"
	if branch != "" && branch != "HEAD" {
		name = branchRefs + branch
	}
	base, err := p.Open(ctx, Spec{URL: url, Revision: name})
	if err != nil {
		return nil, err
	}
	head, err := p.Open(ctx, Spec{URL: url, Revision: revision})
	if err != nil {
		return nil, err
	}
	git, _ := base.use.repo.driver.(*gitRepo)
	listed := git.refs.Load()
	if name == "HEAD" {
		if name = listed.head; name == "" {
			return nil, model.Errorf(model.Invalid, "%s does not say which branch is its default one; name the base", api.Redact(url))
		}
	}
	m := &Merge{Head: head.Revision, Base: base.Revision, Branch: strings.TrimPrefix(name, branchRefs), url: url, before: base}
	m.isDefault = name == listed.head || listed.head == "" && listed.byName["HEAD"] == listed.byName[name]
	if m.Own = listed.byName[branchRefs+strings.TrimPrefix(revision, branchRefs)].commit.String() == head.Revision.ID; !m.Own {
		at, err := p.watcher.hub.Refs(ctx, p.access.Settings, p.access.Settings.Repository(url, p.access.Project), head.Revision.ID)
		if err != nil {
			return nil, err
		}
		m.Own = len(at.Branches) > 0
	}

	common, err := p.mergeBase(ctx, base, head)
	if err != nil {
		return nil, err
	}
	ancestor, err := p.Open(ctx, Spec{URL: url, Revision: common})
	if err != nil {
		return nil, err
	}
	files := newMergedFiles(base, head, ancestor)
	root, err := files.mergeDirectory("", ancestor.root, base.root, head.root)
	// Both sides have one revision, so an app that prints its commit does not change by that alone.
	m.MergeBase, m.Conflicts, m.after = ancestor.Revision, files.conflicts, &Tree{Revision: base.Revision, objects: files, root: root}
	return m, err
}

// Empty reports whether the merge changes no file.
func (m *Merge) Empty() bool { return m.before.root == m.after.root }

// In reports whether a URL is that of the merge's repository.
func (m *Merge) In(url string) bool { return url == m.url || SameRepository(url, m.url) }

// Moves reports whether the merge changes what a Spec names.
func (m *Merge) Moves(spec Spec) bool {
	revision := cmp.Or(spec.Revision, "HEAD")
	follows := revision == m.Branch || revision == branchRefs+m.Branch || revision == "HEAD" && m.isDefault
	return follows && spec.Protocol == Git && m.In(spec.URL)
}

// Before is an Access.Substitute that gives the branch as it was when the merge was made.
func (m *Merge) Before(spec Spec) *Tree { return m.substitute(spec, m.before) }

// After is an Access.Substitute that gives the result of the merge.
func (m *Merge) After(spec Spec) *Tree { return m.substitute(spec, m.after) }

func (m *Merge) substitute(spec Spec, tree *Tree) *Tree {
	if m.Moves(spec) {
		return tree
	}
	return nil
}

// mergeBase returns a common ancestor of two commits from which no other descends.
func (p *Pass) mergeBase(ctx context.Context, base, head *Tree) (string, error) {
	ofBase, err := p.History(ctx, base)
	if err != nil {
		return "", err
	}
	inBase := map[string][]string{}
	if err := walkHistory(ctx, ofBase, []string{base.Revision.ID}, inBase, nil); err != nil {
		return "", err
	}
	if _, merged := inBase[head.Revision.ID]; merged {
		return head.Revision.ID, nil
	}
	ofHead, err := p.History(ctx, head)
	if err != nil {
		return "", err
	}
	var candidates []string
	err = walkHistory(ctx, ofHead, []string{head.Revision.ID}, map[string][]string{}, func(commit string) bool {
		_, common := inBase[commit]
		if common {
			candidates = append(candidates, commit)
		}
		return common
	})
	if err != nil {
		return "", err
	}

	// A branch that has merged its base in reaches that at several points.
	older, next := map[string]bool{}, []string{}
	for _, commit := range candidates {
		next = append(next, inBase[commit]...)
	}
	for len(next) > 0 {
		commit := next[len(next)-1]
		if next = next[:len(next)-1]; !older[commit] {
			older[commit], next = true, append(next, inBase[commit]...)
		}
	}
	if at := slices.IndexFunc(candidates, func(commit string) bool { return !older[commit] }); at >= 0 {
		return candidates[at], nil
	}
	return "", model.Errorf(model.Invalid, "%.7s has no history in common with the branch", head.Revision.ID)
}

// walkHistory fills parents with each commit that leads to one of next, except for those at which stop, which may be nil, says to.
func walkHistory(ctx context.Context, history Objects, next []string, parents map[string][]string, stop func(commit string) bool) error {
	for len(next) > 0 && ctx.Err() == nil {
		commit := next[0]
		next = next[1:]
		if _, seen := parents[commit]; seen || stop != nil && stop(commit) {
			continue
		}
		read, err := history.Read(commit)
		if err != nil {
			return fmt.Errorf("read the history: %w", err)
		}
		parents[commit], next = read.Parents, append(next, read.Parents...)
	}
	return ctx.Err()
}
