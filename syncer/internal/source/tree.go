package source

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"

	"headway/syncer/model"
)

const mostLinks = 40

// Errors of a path. Neither tells whether anything is where it leads.
var (
	ErrOutside  = errors.New("it leads outside the repository")
	ErrLinkLoop = errors.New("it leads through too many symbolic links")
)

// ErrDamaged means that the cache did not hold what it should. It has been dropped, so a new Pass will succeed.
var ErrDamaged = errors.New("the cache of the repository was damaged")

// Kind is what a path names.
type Kind uint8

// The kinds. Stat follows links and enters submodules, so only a list has those.
const (
	Missing Kind = iota
	File
	Directory
	Link
	Submodule
)

// Entry is one name in a directory.
type Entry struct {
	Name string
	Kind Kind
	// id is a hash of the content, except in a checkout.
	id         string
	executable bool
}

// Listing is the content of a directory, sorted by name. It must not be changed.
type Listing struct {
	Entries []Entry
	// Digest covers the names and their kinds, and nothing that is in the files.
	Digest string
}

func newListing(entries []Entry) *Listing {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	var names []byte
	for _, entry := range entries {
		names = append(append(names, entry.Name...), 0, byte(entry.Kind))
	}
	sum := sha256.Sum256(names)
	return &Listing{Entries: entries, Digest: string(sum[:])}
}

func (l *Listing) find(name string) Entry {
	i, ok := slices.BinarySearchFunc(l.Entries, name, func(e Entry, name string) int { return strings.Compare(e.Name, name) })
	if !ok {
		return Entry{}
	}
	return l.Entries[i]
}

// objects holds the directories and files of trees, by ID.
type objects interface {
	directory(id string) (*Listing, error)
	// file returns errTooLarge, and reads nothing, if there are more than most bytes.
	file(id string, most int64) ([]byte, error)
	// retired says that trees should be opened again.
	retired() bool
}

// Tree is the files of one revision.
type Tree struct {
	Revision model.Revision
	// Commit is set for a tree of git, and Annotations for one of an OCI artifact.
	Commit      *Commit
	Annotations map[string]string

	objects objects
	root    string
	// lfs says that pointers to large files must not be taken for content.
	lfs bool
	// warning is a problem with the files that does not keep them from being used.
	warning string

	pass *Pass
	use  *use
	// url is where it came from, and credentialsOf is the URL whose credentials were used there.
	url, credentialsOf string
	submodules         map[string]*Tree
}

// Commit has what a Revision leaves out.
type Commit struct {
	// Author is "Name <address>".
	Author, Message string
	AuthoredAt      time.Time
}

// Node is a file or a directory, or the lack of one.
type Node struct {
	// Path leads to it through no link. It is empty for the root.
	Path string
	Kind Kind
	// ID changes when the content does, and for a directory when anything below it does.
	ID string

	tree *Tree
	// base is the Path of the root of tree, which differs within a submodule.
	base string
}

// Stat follows a path from the root. That nothing is there is no error.
func (t *Tree) Stat(ctx context.Context, name string) (Node, error) {
	trail := append(make([]Node, 0, 8), Node{Kind: Directory, ID: t.root, tree: t})
	for rest, links := name, 0; rest != ""; {
		var step string
		step, rest, _ = strings.Cut(rest, "/")
		here := trail[len(trail)-1]
		switch {
		case step == "" || step == ".":
			continue
		case step == ".." && len(trail) == 1:
			return Node{}, ErrOutside
		case step == "..":
			trail = trail[:len(trail)-1]
			continue
		}
		next, err := here.child(ctx, step)
		if err != nil {
			return Node{}, err
		}
		if next.Kind != Link {
			trail = append(trail, next)
			continue
		}
		if links++; links > mostLinks {
			return Node{}, ErrLinkLoop
		}
		target, err := next.target()
		if err != nil {
			return Node{}, err
		}
		rest = target + "/" + rest
	}
	return trail[len(trail)-1], nil
}

func (n Node) child(ctx context.Context, name string) (Node, error) {
	next := Node{Path: name, tree: n.tree, base: n.base}
	if n.Path != "" {
		next.Path = n.Path + "/" + name
	}
	if n.Kind != Directory {
		return next, nil
	}
	listing, err := n.List()
	if err != nil {
		return Node{}, err
	}
	entry := listing.find(name)
	next.Kind, next.ID = entry.Kind, entry.id
	if entry.Kind != Submodule {
		return next, nil
	}
	inner, err := n.tree.submodule(ctx, strings.TrimPrefix(next.Path[len(n.base):], "/"), entry.id)
	if err != nil {
		return Node{}, fmt.Errorf("submodule %s: %w", next.Path, err)
	}
	return Node{Path: next.Path, Kind: Directory, ID: inner.root, tree: inner, base: next.Path}, nil
}

func (n Node) target() (string, error) {
	target, err := n.tree.objects.file(n.ID, 4096)
	if errors.Is(err, errTooLarge) || path.IsAbs(string(target)) {
		return "", ErrOutside
	}
	return string(target), err
}

// List returns the content of a directory.
func (n Node) List() (*Listing, error) { return n.tree.objects.directory(n.ID) }

var errTooLarge = errors.New("too large")

// Read returns the content of a file that has at most most bytes.
func (n Node) Read(most int64) ([]byte, error) {
	data, err := n.tree.objects.file(n.ID, most)
	if errors.Is(err, errTooLarge) {
		return nil, &limitError{n.Path + " is larger than the limit of " + Size(most), "--max-manifest-size"}
	}
	if n.tree.lfs && len(data) < 1024 && strings.HasPrefix(string(data), "version https://git-lfs.github.com/spec/") {
		return nil, fmt.Errorf("%s is kept in Git LFS, which is not supported; commit the file itself", n.Path)
	}
	return data, err
}

// ReadFile returns the content of the file at a path.
func (t *Tree) ReadFile(ctx context.Context, name string, most int64) ([]byte, error) {
	node, err := t.Stat(ctx, name)
	if err == nil && node.Kind != File {
		err = fs.ErrNotExist
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return node.Read(most)
}

// Walk calls visit for everything below the root, in lexical order, and enters the directories and submodules for which it returns true.
// It follows no link.
func (t *Tree) Walk(ctx context.Context, visit func(path string, kind Kind) bool) error {
	return Node{Kind: Directory, ID: t.root, tree: t}.walk(ctx, visit)
}

func (n Node) walk(ctx context.Context, visit func(path string, kind Kind) bool) error {
	listing, err := n.List()
	if err != nil {
		return err
	}
	for _, entry := range listing.Entries {
		if !visit(path.Join(n.Path, entry.Name), entry.Kind) || entry.Kind != Directory && entry.Kind != Submodule {
			continue
		}
		child, err := n.child(ctx, entry.Name)
		if err != nil {
			return err
		}
		if err := child.walk(ctx, visit); err != nil {
			return err
		}
	}
	return ctx.Err()
}
