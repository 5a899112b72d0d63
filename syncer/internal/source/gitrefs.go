package source

import (
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/go-git/go-git/v5/plumbing"
)

const (
	branchRefs = "refs/heads/"
	tagRefs    = "refs/tags/"
)

// ref is what a name points at. The tip differs from the commit for an annotated tag.
type ref struct{ tip, commit plumbing.Hash }

// refs is what a git server advertised at one time.
type refs struct {
	byName map[string]ref
	// head is the ref that HEAD stands for, if the server says.
	head string

	mu       sync.Mutex
	resolved map[[2]string]ref
}

func newRefs() *refs { return &refs{byName: map[string]ref{}, resolved: map[[2]string]ref{}} }

func (r *refs) resolve(revision, tagPrefix string) (ref, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	key := [2]string{revision, tagPrefix}
	found, known := r.resolved[key]
	if !known {
		found = r.lookUp(revision, tagPrefix)
		r.resolved[key] = found
	}
	return found, found != ref{}
}

func (r *refs) lookUp(revision, tagPrefix string) ref {
	if revision == "" || revision == "HEAD" {
		return r.byName["HEAD"]
	}
	if versions := strings.TrimPrefix(revision, tagPrefix); isRange(versions) {
		var tags []string
		for name := range r.byName {
			if tag, ok := strings.CutPrefix(name, tagRefs+tagPrefix); ok {
				tags = append(tags, tag)
			}
		}
		if tag, ok := highest(tags, versions); ok {
			return r.byName[tagRefs+tagPrefix+tag]
		}
	}
	for _, name := range []string{branchRefs + revision, tagRefs + revision, revision, tagRefs + tagPrefix + revision} {
		if found, ok := r.byName[name]; ok {
			return found
		}
	}
	return ref{}
}

// disagrees says whether a name that both have leads to different commits. other may be nil.
func (r *refs) disagrees(other *refs) bool {
	if other == nil {
		return false
	}
	for name, found := range r.byName {
		if theirs, ok := other.byName[name]; ok && theirs != found {
			return true
		}
	}
	return false
}

// tipWith returns a ref whose commit begins with prefix, or none.
func (r *refs) tipWith(prefix string) ref {
	for _, found := range r.byName {
		if strings.HasPrefix(found.commit.String(), prefix) {
			return found
		}
	}
	return ref{}
}

// tips returns what the branches and tags point at, sorted.
func (r *refs) tips() []plumbing.Hash {
	unique := map[plumbing.Hash]bool{}
	for name, found := range r.byName {
		if strings.HasPrefix(name, branchRefs) || strings.HasPrefix(name, tagRefs) {
			unique[found.tip] = true
		}
	}
	tips := slices.Collect(maps.Keys(unique))
	plumbing.HashesSort(tips)
	return tips
}
