package source

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/format/packfile"
	"github.com/go-git/go-git/v5/storage/memory"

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
		path := filepath.Join(t.TempDir(), "store")
		s, err := openStore(path)
		if err != nil {
			t.Fatal(err)
		}
		defer func() { _ = s.data.Close() }()
		if err := s.addPack(bytes.NewReader(pack), Limits{Files: 100, UnpackedBytes: 1 << 20}, plumbing.ZeroHash); err != nil && len(s.index) > 0 {
			t.Errorf("%d objects were kept from a pack that failed: %v", len(s.index), err)
		}
		again, err := openStore(path)
		if err != nil || len(again.index) != len(s.index) {
			t.Fatalf("reopened with another index: %v", err)
		}
		defer func() { _ = again.data.Close() }()
		for hash := range s.index {
			if _, _, err := again.read(hash, 1<<20); err != nil {
				t.Error(err)
			}
		}
	})
}

func FuzzIndexGivesOnlyVersionsThatItHolds(f *testing.F) {
	f.Add(sampleIndex)
	f.Add(`{"entries":{"web":[{"version":"1.0.0"}]}}`)
	f.Fuzz(func(t *testing.T, text string) {
		_, _ = readReleases(io.NewSectionReader(strings.NewReader(text), 0, int64(len(text))), "web")
		if found, err := scanYAMLIndex(strings.NewReader(text), "web"); err == nil && len(found) > 0 && !strings.Contains(text, "web") {
			t.Errorf("found %v in an index without the chart", found)
		}
	})
}

func FuzzArchiveHoldsOnlyPlainNames(f *testing.F) {
	f.Add(sourcetest.Archive(f, files{"a/b": "1", "a": "2", "./c//d": "3"}), false)
	f.Add(sourcetest.Chart(f, "web", "1.0.0"), true)
	f.Fuzz(func(t *testing.T, packed []byte, isChart bool) {
		tree, err := scratch{t.TempDir(), Limits{Files: 100, UnpackedBytes: 1 << 20}}.unpack(bytes.NewReader(packed), isChart)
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
		if shown, err := parseURL(Redact(address)); err == nil && shown.User != nil {
			if _, hasPassword := shown.User.Password(); hasPassword {
				t.Errorf("%q is shown as %q", address, Redact(address))
			}
		}
	})
}
