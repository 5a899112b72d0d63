package source

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/crypto/ssh"

	"headway/syncer/internal/config/settings"
	"headway/syncer/internal/source/sourcetest"
	"headway/test/sandbox/gitserver"
	"headway/test/sandbox/sandboxtest"
)

func TestListAsksOnlyForTheRefsInUse(t *testing.T) {
	t.Parallel()
	repo, server := newGit(t), sourcetest.StartSSH(t)
	tagged := repo.Commit(files{"f": "tagged"})
	repo.AnnotatedTag("shop/v1.0.0")
	var packed strings.Builder
	for _, form := range []string{"refs/heads/topic-%d", "refs/pull/%d/head", "refs/tags/build-%d"} {
		for i := range 2000 {
			fmt.Fprintf(&packed, tagged+" "+form+"\n", i)
		}
	}
	if err := os.WriteFile(filepath.Join(repo.Dir, "packed-refs"), []byte(packed.String()), 0o600); err != nil {
		t.Fatal(err)
	}
	// Any 2,000 of them are over the limit.
	u := newUser(t, startHub(t, Options{Limits: Limits{DownloadBytes: 50 << 10}}), sourcetest.Secret("repo-creds", "url", server.URL, "sshPrivateKey", server.PrivateKey),
		sourcetest.ConfigMap(settings.KnownHostsName, "ssh_known_hosts", server.KnownHosts))
	for _, url := range []string{repo.URL, server.URL + repo.Dir} {
		head := repo.Commit(files{"f": url})
		for revision, want := range map[string]string{"": head, "main": head, "topic-1999": tagged, "refs/pull/7/head": tagged, tagged: tagged} {
			u.want(Spec{URL: url, Revision: revision}, "f", want, "")
		}
		u.want(Spec{URL: url, Revision: "1.x", TagPrefix: "shop/"}, "f", tagged, "tagged")
	}
}

func TestProxyThatDropsTheVersionOfARequest(t *testing.T) {
	t.Parallel()
	git := gitserver.Start(t, gitserver.Options{})
	host := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			r.Header.Del("Git-Protocol")
		}
		git.ServeHTTP(w, r)
	}))
	defer host.Close()
	newUser(t, startHub(t, Options{})).want(Spec{URL: host.URL + "/shop.git"}, "f", git.Repo(t, "shop").Commit(files{"f": "1"}), "1")
}

func TestBranchIsNotBehindACommitThatWasFetchedByItsHash(t *testing.T) {
	t.Parallel()
	repo := newGit(t)
	u, spec := newUser(t, startHub(t, Options{})), Spec{URL: repo.URL, Revision: "main"}
	u.want(spec, "f", repo.Commit(files{"f": "1"}), "1")
	second := repo.Commit(files{"f": "2"})
	sync := u.Begin(u.access)
	if _, err := sync.Open(t.Context(), Spec{URL: repo.URL, Revision: second}); err != nil {
		t.Fatal(err)
	}
	sync.End(false)
	u.want(spec, "f", second, "2")
}

func TestNoSpellingOfAURLIsBehindAnother(t *testing.T) {
	t.Parallel()
	repo, hub := newGit(t), startHub(t, Options{})
	u, other := newUser(t, hub), newUser(t, hub)
	spec, short := Spec{URL: repo.URL}, Spec{URL: strings.TrimSuffix(repo.URL, ".git")}
	first := repo.Commit(files{"f": "1"})
	u.want(spec, "f", first, "1")
	other.want(short, "f", first, "1")
	second := repo.Commit(files{"f": "2"})
	u.access.Refresh = true
	u.want(spec, "f", second, "2")
	other.want(short, "f", second, "2")
}

func TestConcurrentRefreshesShareLists(t *testing.T) {
	t.Parallel()
	repo, hub := newGit(t), startHub(t, Options{})
	repo.Commit(files{"f": "1"})
	users := map[Spec]*user{}
	for i := range 10 {
		spec := Spec{URL: repo.URL, Revision: fmt.Sprint("branch-", i)}
		repo.Branch(spec.Revision)
		users[spec] = newUser(t, hub)
		users[spec].want(spec, "f", repo.Head(), "1")
	}
	before, passes := repo.Requests().Lists, map[Spec]*Pass{}
	for spec, u := range users {
		u.access.Refresh = true
		passes[spec] = u.Begin(u.access)
	}
	for spec, pass := range passes {
		if _, err := pass.Open(t.Context(), spec); err != nil {
			t.Error(err)
		}
		pass.End(true)
	}
	if got := repo.Requests().Lists - before; got != 1 {
		t.Errorf("ten refreshes that began together took %d lists", got)
	}
}

func TestAPushNotifiesOnlyThoseWhoseRevisionMoves(t *testing.T) {
	t.Parallel()
	repo, hub := gitserver.Start(t, gitserver.Options{}).Repo(t, "shop"), startHub(t, Options{})
	head := repo.Commit(files{"a": "1"})
	branch := repo.Branch("feature")
	onMain, onBranch := newUser(t, hub), newUser(t, hub)
	main, feature := Spec{URL: repo.URL, Revision: "main"}, Spec{URL: repo.URL, Revision: "feature"}
	onMain.want(main, "a", head, "1")
	onBranch.want(feature, "a", branch.Commit(files{"a": "2"}), "2")
	onBranch.access.Refresh = true
	for _, content := range []string{"3", "4", "5"} {
		before := onBranch.notified.Load()
		onBranch.want(feature, "a", branch.Commit(files{"a": content}), content)
		sandboxtest.Eventually(t, "the branch's user to be notified", func() bool { return onBranch.notified.Load() > before })
	}
	if got := onMain.notified.Load(); got > 0 {
		t.Errorf("the user of main was notified %d times of another branch", got)
	}
	repo.Commit(files{"a": "6"})
	_, _, _ = onBranch.read(feature, "a") // It only makes the list.
	sandboxtest.Eventually(t, "the user of main to be notified", func() bool { return onMain.notified.Load() > 0 })
}

func TestPushBringsACommitThatWasNotFound(t *testing.T) {
	t.Parallel()
	r := &repo{downloads: map[string]*download{
		"missing": {err: errNoRevision("shop", "abcdef0"), retryAt: time.Now().Add(time.Minute), announced: true},
	}}
	if r.retryNotFound(); !r.downloadsDue(time.Now()) {
		t.Error("its users are not told to look again")
	}
}

func TestKnownHosts(t *testing.T) {
	t.Parallel()
	host, _ := sourcetest.NewKey(t)
	key := strings.TrimSpace(string(ssh.MarshalAuthorizedKey(host.PublicKey())))
	for _, row := range []struct{ text, address, want string }{
		{"\ufeffgit.example " + key, "git.example:22", ssh.KeyAlgoED25519},
		{"git.example " + key, "git.example:2222", ""},
		{"*.example " + key, "git.example:2222", ssh.KeyAlgoED25519},
		{"*.example,!git.example " + key, "git.example:2222", ""},
		{"# A comment.\n\n@cert-authority *.example " + key, "git.example:2222", ssh.CertAlgoED25519v01},
	} {
		var config ssh.ClientConfig
		err := trustHost(&config, []byte(row.text), row.address)
		if got := " " + strings.Join(config.HostKeyAlgorithms, " ") + " "; err != nil || !strings.Contains(got, " "+row.want+" ") {
			t.Errorf("%q at %s: the algorithms are %q, %v; want %q", row.text, row.address, got, err, row.want)
		}
	}
}
