package source

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"strings"
)

const deepestPath = 100

// scratch keeps downloads out of memory, in files that have no name and so go when they are let go.
type scratch struct {
	disk   *disk
	limits Limits
}

// extent is where the content of a file is.
type extent struct{ offset, size int64 }

// archive is the files of a chart, an artifact or a URL, end to end in one scratch file. An ID is a SHA-256.
type archive struct {
	data        *spool
	size        int64
	files       map[string]extent
	directories map[string]*Listing
}

func (s scratch) newArchive() *archive {
	return &archive{data: s.disk.newSpool(), files: map[string]extent{}, directories: map[string]*Listing{}}
}

func (a *archive) add(content io.Reader) (id string, err error) {
	sum := sha256.New()
	n, err := io.Copy(io.MultiWriter(a.data, sum), content)
	id = string(sum.Sum(nil))
	a.files[id] = extent{offset: a.size, size: n}
	a.size += n
	return id, err
}

func (a *archive) retired() bool { return false }

func (a *archive) directory(id string) (*Listing, error) { return a.directories[id], nil }

func (a *archive) open(id string) *io.SectionReader {
	return io.NewSectionReader(a.data, a.files[id].offset, a.files[id].size)
}

func (a *archive) file(id string, most int64) ([]byte, error) {
	if a.files[id].size > most {
		return nil, errTooLarge
	}
	data := make([]byte, a.files[id].size)
	_, err := io.ReadFull(a.open(id), data)
	return data, err
}

// draft is a directory that is still being filled.
type draft struct {
	files       map[string]Entry
	directories map[string]*draft
}

func newDraft() *draft { return &draft{files: map[string]Entry{}, directories: map[string]*draft{}} }

// reach returns the directory at dir, and how many directories it made on the way.
func (d *draft) reach(dir string) (directory *draft, made int64) {
	for name := range strings.SplitSeq(dir, "/") {
		if name == "." {
			continue
		}
		if d.directories[name] == nil {
			d.directories[name] = newDraft()
			made++
		}
		d = d.directories[name]
	}
	return d, made
}

// seal turns a draft into listings, and returns the ID of the top one.
func (a *archive) seal(d *draft) string {
	var entries []Entry
	for name, directory := range d.directories {
		entries = append(entries, Entry{Name: name, Kind: Directory, id: a.seal(directory)})
	}
	for name, entry := range d.files {
		if d.directories[name] == nil {
			entries = append(entries, entry)
		}
	}
	listing := newListing(entries)
	content := []byte(listing.Digest)
	for _, entry := range entries {
		content = append(content, entry.id...)
	}
	sum := sha256.Sum256(content)
	a.directories[string(sum[:])] = listing
	return string(sum[:])
}

// unpack reads a tar, plain or gzipped, to its end. A chart's own top directory is left out, as Helm does.
func (s scratch) unpack(packed io.Reader, isChart bool) (*Tree, error) {
	buffered := bufio.NewReader(packed)
	plain := io.Reader(buffered)
	if magic, _ := buffered.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		var err error
		if plain, err = gzip.NewReader(buffered); err != nil {
			return nil, fmt.Errorf("it is not a valid archive: %w", err)
		}
	}
	a, top := s.newArchive(), newDraft()
	err := s.fill(a, top, tar.NewReader(&cappedReader{plain, s.limits.UnpackedBytes, s.limits.errUnpacked()}), isChart)
	if err == nil {
		// Whoever checks a digest needs every byte.
		_, err = io.Copy(io.Discard, buffered)
	}
	if err == nil {
		err = a.data.Flush()
	}
	if err != nil {
		a.data.close()
		return nil, err
	}
	return &Tree{objects: a, root: a.seal(top)}, nil
}

func (s scratch) fill(a *archive, top *draft, r *tar.Reader, isChart bool) error {
	for count := int64(0); count <= s.limits.Files; count++ {
		header, err := r.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil && !OverLimit(err) {
			err = fmt.Errorf("it is not a valid archive: %w", err)
		}
		if err != nil {
			return err
		}
		// A sparse file is larger than what is read for it.
		if header.Size > s.limits.UnpackedBytes-a.size {
			return s.limits.errUnpacked()
		}
		made, err := a.addEntry(top, header, r, isChart)
		if err != nil {
			return err
		}
		count += made
	}
	return s.limits.errFiles()
}

// addEntry returns how many directories it had to make that the archive does not list.
func (a *archive) addEntry(top *draft, header *tar.Header, content io.Reader, isChart bool) (made int64, err error) {
	name := path.Clean(strings.ReplaceAll(header.Name, `\`, "/"))
	if !fs.ValidPath(name) || strings.Count(name, "/") > deepestPath {
		return 0, fmt.Errorf("the entry %q leads outside the archive, or is more than %d directories deep", cut(header.Name), deepestPath)
	}
	if isChart {
		_, name, _ = strings.Cut(name, "/")
	}
	entry := Entry{Name: path.Base(name), Kind: File, executable: header.Mode&0o100 != 0}
	switch {
	case name == "" || name == ".":
		return 0, nil
	case header.Typeflag == tar.TypeDir:
		_, made = top.reach(name)
		return max(made-1, 0), nil
	case header.Typeflag == tar.TypeSymlink:
		entry.Kind, content = Link, strings.NewReader(header.Linkname)
	case header.Typeflag == tar.TypeLink:
		return 0, fmt.Errorf("the entry %q is a hard link, which is not supported", cut(header.Name))
	case header.Typeflag != tar.TypeReg:
		return 0, nil
	}
	directory, made := top.reach(path.Dir(name))
	entry.id, err = a.add(content)
	directory.files[entry.Name] = entry
	return made, err
}
