package source

import (
	"archive/tar"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"io"
	"net/http"
	"path"

	"headway/syncer/internal/credentials"
)

// Packed is a tree as a gzipped tar. It must be closed.
type Packed struct {
	*io.SectionReader
	// Checksum is its SHA-256, in hex.
	Checksum string
	data     *spool
}

// Close gives its room back.
func (p *Packed) Close() { p.data.close() }

// Pack packs all of a tree, with its submodules, and without the links that lead out of it.
func (h *Hub) Pack(ctx context.Context, tree *Tree) (*Packed, error) {
	data, sum := h.disk.newSpool(), sha256.New()
	zipped, _ := gzip.NewWriterLevel(io.MultiWriter(data, sum), gzip.BestSpeed) // That level exists.
	p := &packer{tree: tree, to: tar.NewWriter(zipped), limits: h.limits}
	root, err := tree.Stat(ctx, "")
	if err == nil {
		err = errors.Join(p.directory(ctx, root), p.to.Close(), zipped.Close(), data.Flush())
	}
	if err != nil {
		data.close()
		return nil, err
	}
	return &Packed{SectionReader: data.reader(), Checksum: hex.EncodeToString(sum.Sum(nil)), data: data}, nil
}

type packer struct {
	tree         *Tree
	to           *tar.Writer
	limits       Limits
	files, bytes int64
}

func (p *packer) directory(ctx context.Context, dir Node) error {
	listing, err := dir.List()
	for i := 0; err == nil && i < len(listing.Entries); i++ {
		if p.files++; p.files > p.limits.Files {
			return p.limits.errFiles()
		}
		var node Node
		if node, err = dir.child(ctx, listing.Entries[i].Name); err == nil {
			err = p.add(ctx, node, listing.Entries[i].executable)
		}
	}
	return errors.Join(err, ctx.Err())
}

func (p *packer) add(ctx context.Context, node Node, executable bool) error {
	header := &tar.Header{Name: node.Path, Typeflag: tar.TypeReg, Mode: 0o644}
	switch {
	case path.Base(node.Path) == ".git":
		return nil // git would take its settings from there.
	case node.Kind == Directory:
		if err := p.to.WriteHeader(&tar.Header{Name: node.Path, Typeflag: tar.TypeDir, Mode: 0o755}); err != nil {
			return err
		}
		return p.directory(ctx, node)
	case node.Kind == Link:
		_, err := p.tree.Stat(ctx, node.Path)
		if errors.Is(err, ErrOutside) || errors.Is(err, ErrLinkLoop) {
			return nil
		}
		if err == nil {
			header.Linkname, err = node.target()
		}
		if header.Typeflag = tar.TypeSymlink; err != nil {
			return err
		}
		return p.to.WriteHeader(header)
	case executable:
		header.Mode = 0o755
	}
	data, err := node.tree.objects.file(node.ID, p.limits.UnpackedBytes-p.bytes)
	if errors.Is(err, errTooLarge) {
		return p.limits.errUnpacked()
	}
	if header.Size, p.bytes = int64(len(data)), p.bytes+int64(len(data)); err == nil {
		err = p.to.WriteHeader(header)
	}
	if err == nil {
		_, err = p.to.Write(data)
	}
	return err
}

// GitAccess is what the git program needs in order to reach a tree's host as Headway does. It holds credentials.
type GitAccess struct {
	// Origin, such as https://host:8443/, is the only place for Authorization, the value of that header.
	Origin, Authorization string
	Token                 credentials.Token
	SSHKey, KnownHosts    string
	// AnyHost says that the host's key or certificate is not checked.
	AnyHost bool
}

// GitAccess is zero for a tree that is not from git.
func (t *Tree) GitAccess(ctx context.Context) (GitAccess, error) {
	if t.use == nil || t.use.repo.remote.kind != Git {
		return GitAccess{}, nil
	}
	at := t.use.repo.remote
	if at.url.Scheme == "ssh" {
		return GitAccess{SSHKey: at.config.SSHPrivateKey, KnownHosts: string(at.knownHosts), AnyHost: at.config.Insecure || at.config.InsecureIgnoreHostKey}, nil
	}
	token, err := at.tokens.Token(ctx)
	req := &http.Request{Header: http.Header{}}
	token.Authorize(req)
	return GitAccess{Origin: at.url.Scheme + "://" + at.url.Host + "/", Authorization: req.Header.Get("Authorization"), Token: token, AnyHost: at.config.Insecure}, err
}
