package source

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-git/go-git/v5/plumbing"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source/sourcetest"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

// noise is text that does not compress.
func noise(size int) string {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return string(data)
}

func sizeOf(t *testing.T, file string) int {
	t.Helper()
	info, err := os.Stat(file)
	if err != nil {
		t.Fatal(err)
	}
	return int(info.Size())
}

func TestCacheStaysNearTheSizeOfTheRepository(t *testing.T) {
	t.Parallel()
	repo, dir, big := newGit(t), t.TempDir(), noise(256<<10)
	hub := startHub(t, Options{Dir: dir})
	u, spec := newUser(t, hub), Spec{URL: repo.URL}
	u.access.Refresh = true
	var commits []string
	for i := range 12 {
		commits = append(commits, repo.Commit(files{"big": fmt.Sprint(big, "line ", i), "text": strings.Repeat("a line\n", 100_000)}))
		u.want(spec, "big", commits[i], fmt.Sprint("line ", i))
	}
	if size := sizeOf(t, storeFile(t, dir)); size > len(big)*5/4 {
		t.Errorf("12 versions of %d bytes take %d", len(big), size)
	}
	fetches := repo.Requests().Fetches
	restarted := newUser(t, startHub(t, Options{Dir: dir}))
	for i, commit := range commits {
		restarted.want(Spec{URL: repo.URL, Revision: commit}, "big", commit, fmt.Sprint(big, "line ", i))
	}
	if repo.Requests().Fetches != fetches {
		t.Error("a commit was fetched again after a restart")
	}

	t.Run("with its history", func(t *testing.T) {
		repo.Git("config", "uploadpack.allowFilter", "false")
		dir := t.TempDir()
		newUser(t, startHub(t, Options{Dir: dir})).want(Spec{URL: repo.URL, Revision: commits[3][:8]}, "big", commits[3], "line 3")
		if size := sizeOf(t, storeFile(t, dir)); size > len(big)*5/4 {
			t.Errorf("12 versions of %d bytes take %d", len(big), size)
		}
	})
}

func TestCacheIsCompactedWithoutTheHost(t *testing.T) {
	t.Parallel()
	git, dir, big := gitserver.Start(t, gitserver.Options{NoV2: true}), t.TempDir(), noise(1<<20)
	// This host sends no deltas, so each version arrives whole.
	repo, spec := git.Repo(t, "shop"), Spec{URL: offering(t, git, "shallow side-band-64k allow-reachable-sha1-in-want", "") + "/shop.git"}
	hub := startHub(t, Options{Dir: dir})
	pinned := Spec{URL: spec.URL, Revision: repo.Commit(files{"f": "pinned"})}
	u, other := newUser(t, hub), newUser(t, hub)
	other.want(pinned, "f", pinned.Revision, "pinned")
	u.access.Refresh = true
	const versions = 10
	for i := range versions {
		u.want(spec, "f", repo.Commit(files{"big": fmt.Sprint(big, i), "f": fmt.Sprint(i)}), fmt.Sprint(i))
		if size := sizeOf(t, storeFile(t, dir)); size > 2*len(big)+smallestWorthCompacting {
			t.Fatalf("%d versions of %d bytes take %d", i+1, len(big), size)
		}
	}
	other.want(pinned, "f", pinned.Revision, "pinned")
	if got := repo.Requests().Fetches; got != versions+1 {
		t.Errorf("%d commits took %d fetches", versions+1, got)
	}
}

func TestReplacedTokenLeavesNoSecondCache(t *testing.T) {
	t.Parallel()
	repo, dir := newGit(t), t.TempDir()
	u, commit := newUser(t, startHub(t, Options{Dir: dir})), repo.Commit(files{"f": "1"})
	for _, token := range []string{"first", "second", "third"} {
		u.access.Settings = snapshot(sourcetest.Secret("repository", "url", repo.URL, "password", token))
		u.want(Spec{URL: repo.URL}, "f", commit, "1")
	}
	sandboxtest.Eventually(t, "one cache to be left", func() bool {
		found, _ := os.ReadDir(filepath.Join(dir, storesDir))
		return len(found) == 1
	})
}

func TestLongChainsAndLargeFilesAreReadBack(t *testing.T) {
	t.Parallel()
	for size, versions := range map[int]int{1000: 2*longestChain + 5, largestInMemory + 1: 3} {
		d, path := testDisk(t), filepath.Join(t.TempDir(), "store")
		s, content := newStore(d.openSpool(path)), bytes.Repeat([]byte("a"), size)
		var hashes []plumbing.Hash
		for i := range versions {
			b, data := newBatch(d), &spool{tail: content}
			hashes = append(hashes, plumbing.ComputeHash(plumbing.BlobObject, content))
			var err error
			if i == 0 {
				err = b.addWhole(hashes[0], plumbing.BlobObject, data)
			} else {
				// It copies all of the base, and inserts one byte.
				n := len(content) - 1
				delta := append(binary.AppendUvarint(binary.AppendUvarint(nil, uint64(n)), uint64(n+1)), 0xf0, byte(n), byte(n>>8), byte(n>>16), 1, 'b')
				base, _ := s.find(hashes[i-1])
				err = b.addDelta(hashes[i], data, base, &spool{tail: delta})
			}
			if err := errors.Join(err, s.add(b, plumbing.ZeroHash)); err != nil {
				t.Fatal(err)
			}
			content = append(content, 'b')
		}
		reopened := newStore(d.openSpool(path))
		for i, hash := range hashes {
			if _, got, err := reopened.read(hash, 1<<30); err != nil || !bytes.Equal(got, content[:size+i]) || reopened.index[hash].depth > longestChain {
				t.Fatalf("version %d of %d bytes: %d bytes at the depth %d, %v", i, size, len(got), reopened.index[hash].depth, err)
			}
		}
	}
}

func TestCacheOfUncompressedObjectsIsRead(t *testing.T) {
	t.Parallel()
	repo, dir, text := newGit(t), t.TempDir(), strings.Repeat("a line\n", 1000)
	commit := repo.Commit(files{"f": text})
	at, err := locate(Spec{URL: repo.URL}, snapshot(), "default")
	if err != nil {
		t.Fatal(err)
	}
	var stored []byte
	put := func(kind byte, content string, hash string) {
		id := plumbing.NewHash(hash)
		stored = slices.Concat(stored, binary.BigEndian.AppendUint64([]byte{kind}, uint64(len(content))), []byte(content), id[:])
	}
	blob := plumbing.NewHash(repo.Git("rev-parse", "main:f"))
	put(1, repo.Git("cat-file", "commit", commit), commit)
	put(2, "100644 f\x00"+string(blob[:]), repo.Git("rev-parse", "main^{tree}"))
	put(3, text, blob.String())
	put(0x7f, "", commit)
	if err := errors.Join(os.Mkdir(filepath.Join(dir, "git"), 0o700), os.WriteFile(filepath.Join(dir, "git", at.storeKey), stored, 0o600)); err != nil {
		t.Fatal(err)
	}
	u := newUser(t, startHub(t, Options{Dir: dir}))
	if u.want(Spec{URL: repo.URL, Revision: commit}, "f", commit, text); repo.Requests() != (gitserver.Requests{}) {
		t.Errorf("the repository was asked: %+v", repo.Requests())
	}
	u.want(Spec{URL: repo.URL}, "f", repo.Commit(files{"f": text + "more"}), text+"more")
}

func TestEverySourceIsReadWhileTheDiskTakesNoWrites(t *testing.T) {
	t.Parallel()
	// Nothing can be made below a file.
	obstacle := filepath.Join(t.TempDir(), "data")
	if err := os.WriteFile(obstacle, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	dir := filepath.Join(obstacle, "cache")
	repo, site, registry, ssh := newGit(t), sourcetest.StartSite(t, ""), sourcetest.StartRegistry(t, ""), sourcetest.StartSSH(t)
	hub := startHub(t, Options{Dir: dir})
	u := newUser(t, hub, sourcetest.Secret("repo-creds", "url", "oci://"+registry.Host, "type", "oci", "insecureOCIForceHttp", "true"),
		sourcetest.Secret("repo-creds", "url", ssh.URL, "sshPrivateKey", ssh.PrivateKey), sourcetest.ConfigMap(settings.KnownHostsName, "ssh_known_hosts", ssh.KnownHosts))
	u.access.Refresh = true
	big := noise(3 * spoolChunk)
	for i := range 2 {
		commit := repo.Commit(files{"f": fmt.Sprint(big, i)})
		u.want(Spec{URL: ssh.URL + repo.Dir}, "f", commit, fmt.Sprint(big, i))
		u.want(Spec{URL: repo.URL}, "f", commit, fmt.Sprint(big, i))
	}
	site.Publish("web", "1.0.0", sourcetest.Chart(t, "web", "1.0.0"))
	u.want(Spec{Protocol: Chart, URL: site.URL, Chart: "web"}, "Chart.yaml", "1.0.0", "name: web")
	u.want(Spec{Protocol: URL, URL: site.Put("/f", []byte(big))}, URLFile, "", big)
	digest := registry.Push("shop", "latest", sourcetest.TarLayer, sourcetest.Archive(t, files{"f": big}))
	u.want(Spec{Protocol: OCI, URL: "oci://" + registry.Host + "/shop"}, "f", digest, big)
	u.want(Spec{URL: repo.URL}, "f", repo.Head(), big)
	if got := hub.Disk(); !strings.Contains(got.Error, "cannot be written") || got.Since.IsZero() {
		t.Errorf("the disk's state is %+v", got)
	}

	if err := os.Remove(obstacle); err != nil {
		t.Fatal(err)
	}
	sandboxtest.Eventually(t, "the fault to end", func() bool { return hub.Disk().Error == "" })
	before := repo.Requests()
	if newUser(t, startHub(t, Options{Dir: dir})).want(Spec{URL: repo.URL, Revision: repo.Head()}, "f", repo.Head(), big); repo.Requests() != before {
		t.Error("what waited in memory was not written")
	}
}

// intercept is a git host that hands the fetches for which stop is true to a handler of their own.
func intercept(t *testing.T, git *gitserver.Server, stop func(body string) bool, stopped http.HandlerFunc) string {
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if r.Body = io.NopCloser(bytes.NewReader(body)); bytes.Contains(body, []byte("want ")) && stop(string(body)) {
			stopped(w, r)
			return
		}
		git.ServeHTTP(w, r)
	}))
	t.Cleanup(func() {
		host.CloseClientConnections()
		host.Close()
	})
	return host.URL
}

func TestOneAppsHashHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	isHistory := func(body string) bool { return !strings.Contains(body, "deepen") }
	mistyped := strings.Repeat("a", 40)
	for name, row := range map[string]struct {
		options  gitserver.Options
		revision string
		stop     func(body string) bool
		status   int // of the answer; with none, it hangs
	}{
		"a short hash":             {revision: "abcdef0", stop: isHistory},
		"a mistyped hash":          {revision: mistyped, stop: isHistory, options: gitserver.Options{NoV2: true}},
		"a commit that is slow":    {revision: mistyped, stop: func(body string) bool { return strings.Contains(body, mistyped) }},
		"a history that times out": {revision: "abcdef0", stop: isHistory, status: http.StatusGatewayTimeout},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			git, reached := gitserver.Start(t, row.options), make(chan struct{}, 100)
			repo := git.Repo(t, "shop")
			spec := Spec{URL: intercept(t, git, row.stop, func(w http.ResponseWriter, r *http.Request) {
				if reached <- struct{}{}; row.status == 0 {
					<-r.Context().Done()
					return
				}
				w.WriteHeader(row.status)
			}) + "/shop.git"}
			hub := startHub(t, Options{Limits: Limits{Silence: 1 << 50}})
			u, other, ended := newUser(t, hub), newUser(t, hub), make(chan struct{})
			first := repo.Commit(files{"f": "1"})
			u.want(spec, "f", first, "1")
			go func() {
				defer close(ended)
				_, _, _ = other.read(Spec{URL: spec.URL, Revision: row.revision}, "f")
			}()
			t.Cleanup(func() { <-ended })
			if <-reached; row.status != 0 {
				<-ended
			}
			u.want(spec, "f", first, "1")
			u.access.Refresh = true
			u.want(spec, "f", repo.Commit(files{"f": "2"}), "2")
		})
	}
}

func TestShortHashNeedsNoFileOfTheHistory(t *testing.T) {
	t.Parallel()
	repo := newGit(t)
	repo.Commit(files{"big": noise(100 << 10)})
	wanted := repo.Replace(files{"f": "wanted"})
	repo.Commit(files{"f": "later"})
	u := newUser(t, startHub(t, Options{Limits: Limits{DownloadBytes: 50 << 10}}))
	u.want(Spec{URL: repo.URL, Revision: wanted[:7]}, "f", wanted, "wanted")
	_ = u.wantError(Spec{URL: repo.URL, Revision: "abcdef0"}, "f", "was not found")
	wanted = repo.Commit(files{"f": "newer"})
	repo.Commit(files{"f": "newest"})
	u.want(Spec{URL: repo.URL, Revision: wanted[:7]}, "f", wanted, "newer")
}
