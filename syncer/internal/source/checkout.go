package source

import (
	"io/fs"
	"os"
	"path"
	"sync"

	"headway/syncer/model"
)

// checkout is files on disk. An ID is a path, so it does not notice an edit: open a new one for that.
type checkout struct {
	root        *os.Root
	directories sync.Map
}

// Checkout returns the files under root as they are on disk, to stand in for a repository at a revision.
func Checkout(root *os.Root, revision string) *Tree {
	return &Tree{Revision: model.Revision{ID: revision}, objects: &checkout{root: root}, root: "."}
}

func (c *checkout) retired() bool { return false }

func (c *checkout) directory(id string) (*Listing, error) {
	if known, ok := c.directories.Load(id); ok {
		listing, _ := known.(*Listing)
		return listing, nil
	}
	found, err := fs.ReadDir(c.root.FS(), id)
	if err != nil {
		return nil, err
	}
	kinds := map[fs.FileMode]Kind{0: File, fs.ModeDir: Directory, fs.ModeSymlink: Link}
	var entries []Entry
	for _, entry := range found {
		if kind := kinds[entry.Type()]; kind != Missing && entry.Name() != ".git" {
			entries = append(entries, Entry{Name: entry.Name(), Kind: kind, id: path.Join(id, entry.Name())})
		}
	}
	listing := newListing(entries)
	c.directories.Store(id, listing)
	return listing, nil
}

func (c *checkout) file(id string, most int64) ([]byte, error) {
	info, err := c.root.Lstat(id)
	switch {
	case err != nil:
		return nil, err
	case info.Size() > most:
		return nil, errTooLarge
	case info.Mode().Type() == fs.ModeSymlink:
		target, err := c.root.Readlink(id)
		return []byte(target), err
	}
	return c.root.ReadFile(id)
}
