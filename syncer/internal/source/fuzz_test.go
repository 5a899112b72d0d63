package source

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"maps"
	"net/url"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/Masterminds/semver/v3"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/memory"

	"headway/syncer/api"
	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source/sourcetest"
)

func FuzzDeltaRebuildsItsTarget(f *testing.F) {
	long := strings.Repeat("a line that is long enough to be copied\n", 3000)
	f.Add([]byte(long), []byte("head\n"+long+"tail\n"))
	f.Add([]byte("x"), []byte{0x91, 0xff, 0x00})
	f.Fuzz(func(t *testing.T, base, target []byte) {
		delta, buffer := bufio.NewReader(bytes.NewReader(packfile.DiffDelta(base, target))), make([]byte, 64)
		_, _ = binary.ReadUvarint(delta)
		_, _ = binary.ReadUvarint(delta)
		var got bytes.Buffer
		if err := applyDelta(&got, bytes.NewReader(base), delta, buffer); err != nil || !bytes.Equal(got.Bytes(), target) {
			t.Errorf("got %.40q, %v; want %.40q", got.Bytes(), err, target)
		}
		// Any bytes at all, taken as a delta, end within the size that was announced.
		_ = applyDelta(&exactWriter{io.Discard, 1 << 16}, bytes.NewReader(base), bufio.NewReader(bytes.NewReader(target)), buffer)
	})
}

func FuzzPackIsTakenWholeOrNotAtAll(f *testing.F) {
	objects := memory.NewStorage()
	var hashes []plumbing.Hash
	for _, end := range []string{"one", "two", "three"} {
		blob := &plumbing.MemoryObject{}
		blob.SetType(plumbing.BlobObject)
		_, _ = io.WriteString(blob, strings.Repeat("the same line in each of the files\n", 20)+end)
		hash, _ := objects.SetEncodedObject(blob)
		hashes = append(hashes, hash)
	}
	for _, byHash := range []bool{false, true} {
		var pack bytes.Buffer
		_, _ = packfile.NewEncoder(&pack, objects, byHash).Encode(hashes, 10)
		f.Add(pack.Bytes())
		f.Add(pack.Bytes()[:pack.Len()-30])
	}
	f.Fuzz(func(t *testing.T, pack []byte) {
		path, d := filepath.Join(t.TempDir(), "store"), testDisk(t)
		s := newStore(d.openSpool(path))
		defer s.data.close()
		if err := s.addPack(bytes.NewReader(pack), Limits{Files: 100, UnpackedBytes: 1 << 20}, plumbing.ZeroHash); err != nil && len(s.index) > 0 {
			t.Errorf("%d objects were kept from a pack that failed: %v", len(s.index), err)
		}
		again := newStore(d.openSpool(path))
		defer again.data.close()
		if !maps.Equal(again.index, s.index) {
			t.Fatalf("reopened with the index %v, want %v", again.index, s.index)
		}
		for hash := range s.index {
			if _, _, err := again.read(hash, 1<<20); err != nil {
				t.Error(err)
			}
		}
	})
}

func FuzzRevisionIsTheHighestTagOrOneOfItsName(f *testing.F) {
	f.Add("1.x", "", "v1.0.0 1.10.0 1.2 v2.0.0 1.x")
	f.Add("shop/>=1", "shop/", "shop/v1.0.0 v9.0.0")
	f.Fuzz(func(t *testing.T, revision, prefix, tags string) {
		advertised, names := map[string]ref{}, map[plumbing.Hash]string{}
		for tag := range strings.FieldsSeq(tags) {
			hash := plumbing.ComputeHash(plumbing.CommitObject, []byte(tag))
			advertised[tagRefs+tag], names[hash] = ref{hash, hash}, tag
		}
		all, asked := newRefs(), newRefs()
		all.byName, asked.byName = advertised, maps.Clone(advertised)
		maps.DeleteFunc(asked.byName, func(name string, _ ref) bool {
			return !slices.ContainsFunc(prefixesOf(Spec{Revision: revision, TagPrefix: prefix}), func(p string) bool { return strings.HasPrefix(name, p) })
		})
		if isFullHash(revision) || len(tags) > longestRef/2 || strings.ContainsFunc(tags, unicode.IsControl) {
			return
		}
		found, ok := all.resolve(revision, prefix)
		if again, _ := asked.resolve(revision, prefix); again != found {
			t.Errorf("%q is %s among all refs, and %s among those that are asked for", revision, names[found.tip], names[again.tip])
		}
		name := names[found.tip]
		if !ok || slices.Contains([]string{revision, prefix + revision, strings.TrimPrefix(revision, tagRefs)}, name) {
			return
		}
		within, errRange := semver.NewConstraint(strings.TrimPrefix(revision, prefix))
		picked, errVersion := semver.NewVersion(strings.TrimPrefix(name, prefix))
		if errRange != nil || errVersion != nil || !within.Check(picked) || !strings.HasPrefix(name, prefix) {
			t.Fatalf("%q with the prefix %q is %s", revision, prefix, name)
		}
		for _, tag := range names {
			rest, ok := strings.CutPrefix(tag, prefix)
			if other, err := semver.NewVersion(rest); ok && err == nil && within.Check(other) && other.GreaterThan(picked) {
				t.Errorf("%q is %s, not %s", revision, name, tag)
			}
		}
	})
}

// Projects and credentials go by one reading of a URL, and the fetch by another.
func FuzzURLLeadsWhereTheSettingsTakeItToLead(f *testing.F) {
	for _, address := range []string{"HTTPS://ci@Git.example:443/a", "git@git.example:a", "https://gİt.example/a", "a@git.example#@other.example:a", "git.example/@other.example:a"} {
		f.Add(address)
	}
	f.Fuzz(func(t *testing.T, address string) {
		at := &remote{}
		place, ok := settings.PlaceOf(address)
		if !ok || at.setURL(address) != nil {
			return
		}
		host := (&url.URL{Host: place.Host}).Hostname()
		if place.Scheme != at.url.Scheme || len(host) != len(at.url.Hostname()) || !strings.EqualFold(host, at.url.Hostname()) {
			t.Errorf("%q is taken for %+v, and fetched from %s", address, place, at.url)
		}
	})
}

func FuzzArchiveHoldsOnlyPlainNames(f *testing.F) {
	f.Add(sourcetest.Archive(f, files{"a/b": "1", "a": "2", "./c//d": "3"}), false)
	f.Add(sourcetest.Chart(f, "web", "1.0.0"), true)
	f.Fuzz(func(t *testing.T, packed []byte, isChart bool) {
		tree, err := scratch{testDisk(t), Limits{Files: 100, UnpackedBytes: 1 << 20}}.unpack(bytes.NewReader(packed), isChart)
		if err != nil {
			return
		}
		_ = tree.Walk(t.Context(), func(path string, kind Kind) bool {
			if node, err := tree.Stat(t.Context(), path); kind != Link && (err != nil || node.Path != path || node.Kind != kind) {
				t.Errorf("%q leads to %+v, %v", path, node, err)
			}
			return true
		})
	})
}

func FuzzRedactHidesAPassword(f *testing.F) {
	f.Add("https://ci:"+marker+"@git.example/shop.git?token="+marker, "../lib.git")
	f.Add("ssh://git:"+marker+"@git.example:2222/shop", "./x")
	f.Add("git@git.example:team/shop.git", "../../other/lib")
	f.Fuzz(func(t *testing.T, address, relative string) {
		pushName(relativeURL(address, relative))
		at := &remote{}
		if at.setURL(address) != nil {
			return
		}
		if shown, err := parseURL(api.Redact(address)); err == nil && shown.User != nil {
			if _, hasPassword := shown.User.Password(); hasPassword {
				t.Errorf("%q is shown as %q", address, api.Redact(address))
			}
		}
	})
}
