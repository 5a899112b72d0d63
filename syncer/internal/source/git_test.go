package source

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source/sourcetest"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

func TestRevisionsResolveToCommits(t *testing.T) {
	t.Parallel()
	for name, options := range map[string]gitserver.Options{"version 0": {NoV2: true}, "version 2": {}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testRevisions(t, gitserver.Start(t, options).Repo(t, "shop"))
		})
	}
}

func testRevisions(t *testing.T, repo *gitserver.Repo) {
	first := repo.Commit(files{"f": "first"})
	repo.AnnotatedTag("v1.0.0")
	repo.Tag("1.2")
	repo.Tag("shop/v3.0.0")
	hidden := repo.Commit(files{"f": "hidden"})
	second := repo.Commit(files{"f": "second"})
	repo.Tag("v1.10.0")
	repo.Tag("v2.0.0-rc.1")
	side := repo.Branch("rel/1").Commit(files{"f": "side"})
	repo.Git("update-ref", "refs/pull/7/head", side)
	repo.Git("update-ref", "refs/heads/9.x", side)
	head := repo.Commit(files{"f": "head"})
	fork := repo.Branch("fork").Commit(files{"f": "fork"})
	repo.Git("update-ref", "refs/pull/8/head", fork)
	repo.DeleteBranch("fork")
	content := map[string]string{fork: "fork", first: "first", hidden: "hidden", second: "second", side: "side", head: "head"}

	u := newUser(t, startHub(t, Options{}))
	for _, row := range []struct{ revision, prefix, want string }{
		{"", "", head}, {"HEAD", "", head}, {"main", "", head}, {"refs/heads/main", "", head}, {"rel/1", "", side}, {"refs/pull/7/head", "", side},
		{"v1.0.0", "", first}, {"refs/tags/v1.0.0", "", first}, {"1.2", "", first}, {"9.x", "", side},
		{"1.*", "", second}, {"<1.1", "", first}, {"*", "", second}, {">=1.0.0", "shop/", first}, {"v3.0.0", "shop/", first},
		{head[:7], "", head}, {fork[:7], "", fork}, {hidden[:9], "", hidden}, {hidden, "", hidden}, {strings.ToUpper(second), "", second},
		{repo.Git("rev-parse", "v1.0.0"), "", first},
	} {
		u.want(Spec{URL: repo.URL, Revision: row.revision, TagPrefix: row.prefix}, "f", row.want, content[row.want])
	}
	for _, revision := range []string{"nope", "no such", "5.*", "abcdef0", strings.Repeat("a", 40)} {
		_ = u.wantError(Spec{URL: repo.URL, Revision: revision}, "f", revision, "was not found")
	}
}

func TestEmptyRepositoryIsNamedAndThenFollowed(t *testing.T) {
	t.Parallel()
	repo, hub := newGit(t), startHub(t, Options{})
	u, spec := newUser(t, hub), Spec{URL: repo.URL}
	_ = u.wantError(spec, "f", "is empty")
	repo.Commit(files{"f": "1"})
	hub.Refresh([]string{repo.URL})
	u.await(spec, "f", has("1"))
}

func TestManyUsersShareOneListAndOneFetch(t *testing.T) {
	t.Parallel()
	repo, hub := newGit(t), startHub(t, Options{})
	commit := repo.Commit(files{"f": "1"})
	var users []*user
	for range 30 {
		users = append(users, newUser(t, hub))
	}
	var all sync.WaitGroup
	for _, u := range users {
		all.Go(func() { u.want(Spec{URL: repo.URL}, "f", commit, "1") })
	}
	all.Wait()
	repo.Commit(files{"f": "2"})
	// A git host names the repository by another scheme, user and port, and in its own case.
	hub.Refresh([]string{"git@127.0.0.1:Team/Shop"})
	for _, u := range users {
		u.await(Spec{URL: repo.URL}, "f", has("2"))
	}
	if got := repo.Requests(); got != (gitserver.Requests{Lists: 2, Fetches: 2}) {
		t.Errorf("30 users and two commits took %+v", got)
	}
}

func TestPollingFindsACommit(t *testing.T) {
	t.Parallel()
	repo := newGit(t)
	commit := repo.Commit(files{"f": "1"})
	u := newUser(t, startHub(t, Options{}), sourcetest.ConfigMap(settings.ConfigName, "timeout.reconciliation", "200ms", "timeout.reconciliation.jitter", "0s"))
	u.want(Spec{URL: repo.URL}, "f", commit, "1")
	repo.Commit(files{"f": "2"})
	u.await(Spec{URL: repo.URL}, "f", has("2"))
}

func TestNewUserAndRefreshSeeTheLatestPush(t *testing.T) {
	t.Parallel()
	repo, hub := newGit(t), startHub(t, Options{})
	u, spec := newUser(t, hub), Spec{URL: repo.URL}
	u.want(spec, "f", repo.Commit(files{"f": "1"}), "1")
	second := repo.Commit(files{"f": "2"})
	newUser(t, hub).want(spec, "f", second, "2")
	u.access.Refresh = true
	u.want(spec, "f", repo.Commit(files{"f": "3"}), "3")
}

func storeFile(t *testing.T, dir string) string {
	t.Helper()
	found, _ := filepath.Glob(filepath.Join(dir, storesDir, "*"))
	if len(found) != 1 {
		t.Fatalf("the cache holds %v, want one store", found)
	}
	return found[0]
}

func TestACommitBringsOnlyWhatChanged(t *testing.T) {
	t.Parallel()
	repo, dir := newGit(t), t.TempDir()
	many := files{}
	for i := range 300 {
		many[fmt.Sprintf("apps/%d/f", i)] = strings.Repeat(fmt.Sprintln("line of app", i), 100)
	}
	u := newUser(t, startHub(t, Options{Dir: dir}))
	u.access.Refresh = true
	u.want(Spec{URL: repo.URL}, "apps/7/f", repo.Commit(many), "app 7")
	before, _ := os.Stat(storeFile(t, dir))
	u.want(Spec{URL: repo.URL}, "apps/7/f", repo.Commit(files{"apps/7/f": many["apps/7/f"] + "more"}), "app 7\nmore")
	if after, _ := os.Stat(storeFile(t, dir)); after.Size()-before.Size() > before.Size()/10 {
		t.Errorf("one changed file grew the store from %d to %d bytes", before.Size(), after.Size())
	}
}

func TestWarmCacheNeedsNoFetchAndDamageIsMended(t *testing.T) {
	t.Parallel()
	repo, dir := newGit(t), t.TempDir()
	commit, spec := repo.Commit(files{"f": "replicas: 1"}), Spec{URL: repo.URL}
	restart := func(change func([]byte) []byte) *user {
		if change != nil {
			data, err := os.ReadFile(storeFile(t, dir))
			if err = errors.Join(err, os.WriteFile(storeFile(t, dir), change(data), 0o600)); err != nil {
				t.Fatal(err)
			}
		}
		return newUser(t, startHub(t, Options{Dir: dir}))
	}
	restart(nil).want(spec, "f", commit, "replicas: 1")
	restart(nil).want(spec, "f", commit, "replicas: 1")
	if got := repo.Requests().Fetches; got != 1 {
		t.Errorf("%d fetches, want none after the restart", got)
	}
	restart(func(data []byte) []byte { return data[:len(data)-5] }).want(spec, "f", commit, "replicas: 1")
	restart(func(data []byte) []byte { return bytes.Repeat([]byte{0xff}, len(data)) }).want(spec, "f", commit, "replicas: 1")
	u := restart(func(data []byte) []byte { return bytes.Replace(data, []byte("replicas: 1"), []byte("replicas: 0"), 1) })
	if _, content, err := u.read(spec, "f"); !errors.Is(err, ErrDamaged) {
		t.Errorf("read %q, %v from a damaged cache", content, err)
	}
	u.want(spec, "f", commit, "replicas: 1")
}

func TestForcePushAndRenamedBranch(t *testing.T) {
	t.Parallel()
	repo := newGit(t)
	first := repo.Commit(files{"f": "1"})
	u := newUser(t, startHub(t, Options{}))
	u.access.Refresh = true
	u.want(Spec{URL: repo.URL, Revision: "rel"}, "f", repo.Branch("rel").Commit(files{"f": "rel"}), "rel")
	repo.DeleteBranch("rel")
	repo.Git("prune", "--expire=now")
	_ = u.wantError(Spec{URL: repo.URL, Revision: "rel"}, "f", `"rel" was not found`)
	u.want(Spec{URL: repo.URL, Revision: "rel/next"}, "f", repo.Branch("rel/next").Commit(files{"f": "next"}), "next")
	u.want(Spec{URL: repo.URL}, "f", first, "1")
}

func TestSSH(t *testing.T) {
	t.Parallel()
	repo, server, hub := newGit(t), sourcetest.StartSSH(t), startHub(t, Options{})
	// As on a plain git server of version 0, a commit that is no tip cannot be asked for by its hash.
	server.NoV2.Store(true)
	repo.Git("config", "uploadpack.allowAnySHA1InWant", "false")
	old, head := repo.Commit(files{"f": "old"}), repo.Commit(files{"f": "head"})
	spec := Spec{URL: server.URL + repo.Dir}
	key := sourcetest.Secret("repo-creds", "url", server.URL, "sshPrivateKey", server.PrivateKey)
	trust := sourcetest.ConfigMap(settings.KnownHostsName, "ssh_known_hosts", "# hosts\r\n"+server.KnownHosts+"\r\n")

	u := newUser(t, hub, key, trust)
	u.want(spec, "f", head, "head")
	u.want(Spec{URL: spec.URL, Revision: old}, "f", old, "old")
	u.access.Refresh = true
	u.want(spec, "f", repo.Commit(files{"f": "new"}), "new")
	_ = u.wantError(Spec{URL: spec.URL + "-not"}, "f", "does not appear to be a git repository")

	_, otherKey := sourcetest.NewKey(t)
	_, otherHostKey, _ := strings.Cut(sourcetest.StartSSH(t).KnownHosts, " ")
	impostor := sourcetest.ConfigMap(settings.KnownHostsName, "ssh_known_hosts", strings.Fields(server.KnownHosts)[0]+" "+otherHostKey)
	_ = newUser(t, hub, key).wantError(spec, "f", "host key is unknown", settings.KnownHostsName)
	_ = newUser(t, hub, key, impostor).wantError(spec, "f", "host key is not the one")
	_ = newUser(t, hub, trust).wantError(spec, "f", "needs an SSH key")
	_ = newUser(t, hub, trust, sourcetest.Secret("repository", "url", spec.URL, "sshPrivateKey", otherKey)).wantError(spec, "f", "did not accept the SSH key")
	careless := sourcetest.Secret("repository", "url", spec.URL, "sshPrivateKey", server.PrivateKey, "insecure", "true")
	newUser(t, hub, careless).want(spec, "f", repo.Head(), "new")
}

func TestSubmodulesAreFetchedWhenReadAndUnderTheProject(t *testing.T) {
	t.Parallel()
	server := gitserver.Start(t, gitserver.Options{})
	lib, repo := server.Repo(t, "team/lib"), server.Repo(t, "team/shop")
	pinned := lib.Commit(files{"base/f": "pinned"})
	lib.Commit(files{"base/f": "later"})
	repo.Apply(gitserver.Change{Write: files{"f": "own"}, Symlinks: map[string]string{"link": "vendor/lib/base"}})
	commit := repo.Apply(gitserver.Change{Submodules: map[string]gitserver.Submodule{"vendor/lib": {URL: "../lib.git", Commit: pinned}}})

	u, spec := newUser(t, startHub(t, Options{})), Spec{URL: repo.URL}
	u.want(spec, "f", commit, "own")
	if got := lib.Requests(); got.Lists != 0 {
		t.Errorf("a submodule that nothing reads was asked: %+v", got)
	}
	u.want(spec, "vendor/lib/base/f", commit, "pinned")
	u.want(spec, "link/../../../f", commit, "own")
	u.access.Permit = func(url string) error {
		if url == lib.URL {
			return errors.New("not in sourceRepos")
		}
		return nil
	}
	_ = u.wantError(spec, "link/f", "submodule vendor/lib", "not in sourceRepos")
}

func TestWalkAndLargeFiles(t *testing.T) {
	t.Parallel()
	repo := newGit(t)
	repo.Commit(files{"b/x": "", "a/y": "", "a/skip/z": "", "big": "version https://git-lfs.github.com/spec/v1\noid sha256:0\n"})
	u := newUser(t, startHub(t, Options{}), sourcetest.Secret("repository", "url", repo.URL, "enableLfs", "true"))
	_ = u.wantError(Spec{URL: repo.URL}, "big", "Git LFS")

	pass := u.Begin(u.access)
	defer pass.End(true)
	tree, err := pass.Open(t.Context(), Spec{URL: repo.URL})
	if err != nil {
		t.Fatal(err)
	}
	var seen []string
	err = tree.Walk(t.Context(), func(path string, _ Kind) bool {
		seen = append(seen, path)
		return path != "a/skip"
	})
	if want := []string{"a", "a/skip", "a/y", "b", "b/x", "big"}; err != nil || !slices.Equal(seen, want) {
		t.Errorf("walked %v, %v; want %v", seen, err, want)
	}
	if got := tree.Revision; got.Message != "Update manifests" || got.Author != "Sandbox" || got.Time.IsZero() {
		t.Errorf("the revision is %+v", got)
	}
}

func TestUnusedRepositoryIsDropped(t *testing.T) {
	t.Parallel()
	first, second, hub := newGit(t), newGit(t), startHub(t, Options{})
	u := newUser(t, hub)
	u.want(Spec{URL: first.URL}, "f", first.Commit(files{"f": "1"}), "1")
	u.want(Spec{URL: second.URL}, "f", second.Commit(files{"f": "2"}), "2")
	sandboxtest.Eventually(t, "only the second repository to be listed", func() bool {
		status := hub.Status()
		return len(status) == 1 && status[0].URL == second.URL && slices.Equal(status[0].Apps, []string{"shop"})
	})
}
