package packages

import (
	"crypto/x509"
	"encoding/pem"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"

	"headway/test/e2e/harness"
	"headway/test/sandbox/scope"
)

type image struct {
	tag       string
	platform  *v1.Platform
	config    v1.Config
	layerFile string
}

func readImage(t scope.T, dist string) image {
	t.Helper()
	dir := t.TempDir()
	run(t, dir, nil, "tar", "-xf", filepath.Join(dist, "headway-image.tar"))
	only := func(index v1.ImageIndex, err error) (v1.ImageIndex, v1.Descriptor) {
		scope.Check(t, err)
		manifest, err := index.IndexManifest()
		if err != nil || len(manifest.Manifests) != 1 {
			t.Fatalf("an index holds %+v (%v), and not one entry", manifest, err)
		}
		return index, manifest.Manifests[0]
	}
	outer, tagged := only(layout.ImageIndexFromPath(dir))
	inner, entry := only(outer.ImageIndex(tagged.Digest))
	found, err := inner.Image(entry.Digest)
	scope.Check(t, err)
	config, err := found.ConfigFile()
	scope.Check(t, err)
	manifest, err := found.Manifest()
	scope.Check(t, err)
	return image{tagged.Annotations["org.opencontainers.image.ref.name"], entry.Platform, config.Config, filepath.Join(dir, "blobs", "sha256", manifest.Layers[0].Digest.Hex)}
}

func TestTwoBuildsOfOneCommitAreEqual(t *testing.T) {
	t.Parallel()
	buildRelease(t)
	again := makeDist(t, release.url, "TZ=Asia/Tokyo")
	sums, err := os.ReadFile(filepath.Join(release.dist, "checksums.txt"))
	scope.Check(t, err)
	if strings.Count(string(sums), "\n") != 2 {
		t.Errorf("the checksums are not those of an archive and the image:\n%s", sums)
	}
	for _, dist := range []string{release.dist, again} {
		run(t, dist, nil, "sha256sum", "--check", filepath.Join(release.dist, "checksums.txt"))
	}
}

func TestImageIsNonRootAndHasCertificatesAndTheVersion(t *testing.T) {
	t.Parallel()
	buildRelease(t)
	got := readImage(t, release.dist)
	if got.tag != "v1.2.3" || got.config.Labels["org.opencontainers.image.version"] != "v1.2.3" || got.config.User != "65532:65532" || got.platform.Architecture != runtime.GOARCH {
		t.Errorf("the image is %+v", got)
	}
	if version := run(t, release.root, nil, "usr/local/bin/headway", "version"); !strings.HasPrefix(version, "headway v1.2.3 ") {
		t.Errorf("its binary says %s", version)
	}
	text, err := os.ReadFile(filepath.Join(release.root, "etc/ssl/certs/ca-certificates.crt"))
	scope.Check(t, err)
	roots := map[string]bool{}
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if certificate, err := x509.ParseCertificate(block.Bytes); err == nil {
			roots[certificate.Subject.CommonName] = true
		}
	}
	if len(roots) < 50 || !roots["ISRG Root X1"] {
		t.Errorf("it trusts %v", roots)
	}
}

func TestBinaryFromTheArchiveDeploys(t *testing.T) {
	t.Parallel()
	buildRelease(t)
	dir := t.TempDir()
	run(t, dir, nil, "tar", "-xzf", filepath.Join(release.dist, "headway-linux-"+runtime.GOARCH+".tar.gz"))
	deploy(t, harness.Start(t, harness.Options{Binary: filepath.Join(dir, "headway")}))
}

func TestBinaryInstalledFromAGitURLDeploys(t *testing.T) {
	t.Parallel()
	buildRelease(t)
	checkout, bin := clone(t, release.url), t.TempDir()
	// These flags share what make dist has compiled.
	run(t, checkout, []string{"GOBIN=" + bin, "CGO_ENABLED=0", "GOFLAGS=-trimpath -ldflags=-s"}, "go", "install", ".")
	scope.Check(t, os.RemoveAll(checkout))
	deploy(t, harness.Start(t, harness.Options{Binary: filepath.Join(bin, "headway")}))
}
