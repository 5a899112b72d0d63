package main

import (
	"compress/gzip"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	oci "github.com/opencontainers/image-spec/specs-go/v1"
	"golang.org/x/crypto/x509roots/fallback/bundle"
)

const nonRoot = 65532

// writeImage writes an OCI archive that holds one image for all the binaries' architectures.
func writeImage(w io.Writer, binaries []binary, work string) error {
	index := v1.ImageIndex(empty.Index)
	for _, b := range binaries {
		image, err := imageOf(b)
		if err != nil {
			return err
		}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: b.system, Architecture: b.architecture}}})
	}
	dir, err := layout.Write(filepath.Join(work, "image"), empty.Index)
	if err != nil {
		return err
	}
	if err := dir.AppendIndex(index, layout.WithAnnotations(map[string]string{oci.AnnotationRefName: tagOf(binaries[0].version)})); err != nil {
		return err
	}
	entries, err := entriesOf(os.DirFS(string(dir)))
	if err != nil {
		return err
	}
	return writeTar(w, binaries[0].committed, entries)
}

// tagOf drops what a tag cannot hold from versions such as v1.0.0+dirty and (devel).
func tagOf(version string) string {
	return strings.NewReplacer("+", "-", "(", "", ")", "").Replace(version)
}

// imageOf must stay like deploy/Dockerfile. Git, Helm and Kustomize are libraries in the binary, so it has no base.
func imageOf(b binary) (v1.Image, error) {
	layer, err := layerOf(b)
	if err != nil {
		return nil, err
	}
	image := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	image, err = mutate.ConfigFile(image, &v1.ConfigFile{
		OS: b.system, Architecture: b.architecture, Created: v1.Time{Time: b.committed}, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{
			User:         fmt.Sprintf("%d:%d", nonRoot, nonRoot),
			Env:          []string{"PATH=/usr/local/bin", "HEADWAY_DATA_DIR=/data", "HEADWAY_LISTEN=:8080"},
			Entrypoint:   []string{"headway"},
			Cmd:          []string{"serve"},
			ExposedPorts: map[string]struct{}{"8080/tcp": {}},
			Labels:       map[string]string{oci.AnnotationTitle: "headway", oci.AnnotationVersion: b.version, oci.AnnotationRevision: b.revision},
		},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(image, mutate.Addendum{Layer: layer, History: v1.History{Created: v1.Time{Time: b.committed}, CreatedBy: "make dist"}})
}

func layerOf(b binary) (v1.Layer, error) {
	program, err := os.ReadFile(b.path)
	if err != nil {
		return nil, err
	}
	var entries []entry
	for _, dir := range []string{"etc/", "etc/ssl/", "etc/ssl/certs/", "usr/", "usr/local/", "usr/local/bin/"} {
		entries = append(entries, entry{name: dir, mode: 0o755})
	}
	entries = append(entries,
		entry{name: "data/", mode: 0o755, owner: nonRoot},
		entry{name: "tmp/", mode: 0o1777},
		entry{name: "etc/ssl/certs/ca-certificates.crt", mode: 0o644, data: caCertificates()},
		entry{name: "usr/local/bin/headway", mode: 0o755, data: program},
	)
	// The library would compress a plain tar again for each time that it reads it.
	path := b.path + ".layer"
	_, err = createFile(path, func(w io.Writer) error {
		compressed := gzip.NewWriter(w)
		return errors.Join(writeTar(compressed, b.committed, entries), compressed.Close())
	})
	if err != nil {
		return nil, err
	}
	return tarball.LayerFromFile(path, tarball.WithMediaType(types.OCILayer))
}

// caCertificates are Mozilla's. Those that it trusts only up to a date are left out, as PEM cannot say so.
func caCertificates() (text []byte) {
	for root := range bundle.Roots() {
		if root.Constraint == nil {
			text = append(text, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: root.Certificate})...)
		}
	}
	return text
}

func entriesOf(dir fs.FS) (entries []entry, err error) {
	err = fs.WalkDir(dir, ".", func(name string, found fs.DirEntry, err error) error {
		switch {
		case err != nil || name == ".":
		case found.IsDir():
			entries = append(entries, entry{name: name + "/", mode: 0o755})
		default:
			var data []byte
			data, err = fs.ReadFile(dir, name)
			entries = append(entries, entry{name: name, mode: 0o644, data: data})
		}
		return err
	})
	return entries, err
}
