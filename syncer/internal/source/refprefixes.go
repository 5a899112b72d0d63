package source

import (
	"maps"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode"
)

// longestRef is far above any real name, and keeps a prefix within one packet.
const longestRef = 4096

// refPrefixes are the beginnings of the refs that a repository's users need. A list asks for no others.
type refPrefixes struct {
	mu sync.Mutex
	// since is when each was added. Every list that began later has it.
	since map[string]time.Time
}

// prefixesOf covers every name that refs.lookUp tries.
func prefixesOf(spec Spec) []string {
	revision := spec.Revision
	if revision == "" || revision == "HEAD" || isFullHash(revision) {
		return nil
	}
	prefixes := []string{branchRefs + revision, tagRefs + revision, tagRefs + spec.TagPrefix + revision}
	if isRange(strings.TrimPrefix(revision, spec.TagPrefix)) {
		prefixes = append(prefixes, tagRefs+spec.TagPrefix)
	}
	if strings.HasPrefix(revision, "refs/") {
		prefixes = append(prefixes, revision)
	}
	// No ref has such a name, and the host would refuse the list for all who share it.
	return slices.DeleteFunc(prefixes, func(prefix string) bool {
		return len(prefix) > longestRef || strings.ContainsFunc(prefix, func(r rune) bool { return r == ' ' || unicode.IsControl(r) })
	})
}

// add returns the time from which lists have all of prefixes.
func (p *refPrefixes) add(prefixes []string) (since time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.since == nil {
		p.since = map[string]time.Time{}
	}
	for _, prefix := range prefixes {
		if p.since[prefix].IsZero() {
			p.since[prefix] = time.Now()
		}
		if p.since[prefix].After(since) {
			since = p.since[prefix]
		}
	}
	return since
}

func (p *refPrefixes) all() []string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return append(slices.Sorted(maps.Keys(p.since)), "HEAD")
}

// keepOnly drops the prefixes that were added before a given time, and that none of specs needs.
func (p *refPrefixes) keepOnly(specs []Spec, before time.Time) {
	needed := map[string]bool{}
	for _, spec := range specs {
		for _, prefix := range prefixesOf(spec) {
			needed[prefix] = true
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	maps.DeleteFunc(p.since, func(prefix string, since time.Time) bool { return !needed[prefix] && since.Before(before) })
}
