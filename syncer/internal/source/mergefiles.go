package source

import (
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"path"
	"slices"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-git/go-git/v5/plumbing"
)

const (
	// largestMerged is the largest file whose lines are merged.
	largestMerged = 4 << 20
	// mostMerged bounds the directories that both sides have changed. A few trees that each list the next many times stand for billions.
	mostMerged = 50_000
)

// mergedFiles are those of a merge. What one side alone has changed stays in git's store, under its own hash.
type mergedFiles struct {
	stores      []*store
	directories map[string]*Listing
	files       map[string][]byte
	conflicts   []string
	visited     int
}

func newMergedFiles(trees ...*Tree) *mergedFiles {
	m := &mergedFiles{directories: map[string]*Listing{}, files: map[string][]byte{}}
	for _, tree := range trees {
		objects, _ := tree.Objects()
		m.stores = append(m.stores, objects.store)
	}
	return m
}

// holder matters only if the store has been compacted between the fetches.
func (m *mergedFiles) holder(id string) *store {
	for _, s := range m.stores[1:] {
		if _, ok := s.find(plumbing.Hash([]byte(id))); ok {
			return s
		}
	}
	return m.stores[0]
}

func (m *mergedFiles) directory(id string) (*Listing, error) {
	if listing := m.directories[id]; listing != nil {
		return listing, nil
	}
	return m.holder(id).directory(id)
}

func (m *mergedFiles) file(id string, most int64) ([]byte, error) {
	data, ok := m.files[id]
	switch {
	case !ok:
		return m.holder(id).file(id, most)
	case int64(len(data)) > most:
		return nil, errTooLarge
	}
	return data, nil
}

func (m *mergedFiles) retired() bool { return false }

// mergeDirectory takes and returns IDs. An empty one is a directory that does not exist.
func (m *mergedFiles) mergeDirectory(name, ancestor, base, head string) (string, error) {
	switch m.visited++; {
	case head == ancestor || head == base:
		return base, nil
	case base == ancestor:
		return head, nil
	case m.visited > mostMerged:
		return "", fmt.Errorf("both sides have changed more than %d directories", mostMerged)
	}
	var sides [3]*Listing
	var names []string
	for i, id := range []string{ancestor, base, head} {
		if sides[i] = (&Listing{}); id != "" {
			var err error
			if sides[i], err = m.directory(id); err != nil {
				return "", err
			}
		}
		for _, entry := range sides[i].Entries {
			names = append(names, entry.Name)
		}
	}
	slices.Sort(names)

	var entries []Entry
	for _, child := range slices.Compact(names) {
		entry, err := m.mergeEntry(path.Join(name, child), sides[0].find(child), sides[1].find(child), sides[2].find(child))
		if err != nil {
			return "", err
		}
		if entry.Kind != Missing {
			entries = append(entries, entry)
		}
	}
	switch {
	case slices.Equal(entries, sides[1].Entries):
		return base, nil
	case len(entries) == 0 && name != "":
		return "", nil
	}
	id := sha256.Sum256(fmt.Appendf(nil, "%#v", entries))
	m.directories[string(id[:])] = newListing(entries)
	return string(id[:]), nil
}

func (m *mergedFiles) mergeEntry(name string, ancestor, base, head Entry) (Entry, error) {
	isDirectory := func(e Entry) bool { return e.Kind == Directory || e.Kind == Missing }
	switch {
	case head == ancestor || head == base:
		return base, nil
	case base == ancestor:
		return head, nil
	case isDirectory(ancestor) && isDirectory(base) && isDirectory(head):
		id, err := m.mergeDirectory(name, ancestor.id, base.id, head.id)
		if id == "" {
			return Entry{}, err
		}
		return Entry{Name: path.Base(name), Kind: Directory, id: id}, err
	case ancestor.Kind == File && base.Kind == File && head.Kind == File:
		var texts [3][]byte
		var err error
		for i, entry := range []Entry{ancestor, base, head} {
			if texts[i], err = m.file(entry.id, largestMerged); err != nil {
				break
			}
		}
		if err != nil && !errors.Is(err, errTooLarge) {
			return Entry{}, err
		}
		if err == nil {
			if text, ok := mergeLines(texts[0], texts[1], texts[2]); ok {
				return m.keepFile(base, texts[1], text), nil
			}
		}
	}
	m.conflicts = append(m.conflicts, name)
	return head, nil
}

func (m *mergedFiles) keepFile(entry Entry, was, text []byte) Entry {
	if !bytes.Equal(was, text) {
		id := sha256.Sum256(text)
		entry.id, m.files[string(id[:])] = string(id[:]), text
	}
	return entry
}

// mergeLines returns false where the two sides have changed the same or neighboring lines differently, as git does.
func mergeLines(ancestor, base, head []byte) ([]byte, bool) {
	if slices.ContainsFunc([][]byte{ancestor, base, head}, func(text []byte) bool { return bytes.IndexByte(text, 0) >= 0 }) {
		return nil, false
	}
	edits := slices.Concat(lineEdits(string(ancestor), string(base)), lineEdits(string(ancestor), string(head)))
	udiff.SortEdits(edits)
	edits = slices.Compact(edits)
	for i := 1; i < len(edits); i++ {
		if edits[i].Start <= edits[i-1].End {
			return nil, false
		}
	}
	text, err := udiff.Apply(string(ancestor), edits)
	return []byte(text), err == nil
}

// lineEdits returns edits of which no two touch.
func lineEdits(before, after string) (edits []udiff.Edit) {
	for _, edit := range udiff.Lines(before, after) {
		if n := len(edits); n > 0 && edits[n-1].End == edit.Start {
			edits[n-1].End, edits[n-1].New = edit.End, edits[n-1].New+edit.New
		} else {
			edits = append(edits, edit)
		}
	}
	return edits
}
